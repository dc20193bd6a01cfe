# /// script
# [tool.compilewatch]
# title = "Shifting rows in place through a clone loses the clone and smears the first row over the rest"
# upstream = "pytorch/pytorch#197829"
# upstream_state = "closed"
# labels = ["area: inductor", "bot-triaged", "high priority", "module: correctness (silent)", "module: inductor", "module: partial aliasing"]
# reported_version = "2.14.0"
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch


def age(frames):
    older = frames[:-1].clone()
    frames[1:] = older
    return frames


frames = torch.arange(80.0).view(5, 16)
got = torch.compile(age)(frames.clone())
torch.testing.assert_close(got, age(frames.clone()))  # check
