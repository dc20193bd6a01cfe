# /// script
# [tool.compilewatch]
# title = "argmax over the row means of a channels-last tensor counts positions in memory order"
# upstream = "pytorch/pytorch#193751"
# upstream_state = "closed"
# labels = ["area: inductor", "bot-triaged", "module: correctness (silent)", "module: inductor", "module: memory format", "oncall: pt2"]
# devices = ["cuda"]
# reported_version = "2.15.0.dev20260816"
# reported_kind = "wrong"
# ///
import torch


def brightest_row(images):
    return images.mean(3).argmax()


images = torch.zeros(4, 4, 8, 8, device="cuda")
images[1, 2, 5] = 1.0
images = images.contiguous(memory_format=torch.channels_last)
got = torch.compile(brightest_row)(images)
torch.testing.assert_close(got, brightest_row(images))  # check
