# /// script
# [tool.compilewatch]
# title = "The minimum of positive uint8 values comes out too small because unused vector lanes join the reduction"
# upstream = "pytorch/pytorch#191499"
# upstream_state = "open"
# labels = ["area: inductor", "bot-triaged", "oncall: cpu inductor"]
# reported_kind = "wrong"
# devices = ["cpu"]
# tied_to = "cpu"
# ///
import torch


def darkest(pixels):
    return pixels.amin()


pixels = torch.arange(40, 60, dtype=torch.uint8)
got = torch.compile(darkest)(pixels)
torch.testing.assert_close(got, darkest(pixels))  # check
