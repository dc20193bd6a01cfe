# /// script
# [tool.compilewatch]
# title = "Nearest interpolation resamples an axis whose size the scale factor leaves unchanged"
# upstream = "pytorch/pytorch#198201"
# upstream_state = "open"
# labels = ["area: inductor", "bot-triaged", "module: correctness (silent)", "module: inductor", "module: interpolation", "oncall: pt2"]
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch
import torch.nn.functional as F


def stretch(image):
    return F.interpolate(image, scale_factor=(1.2, 1.5), mode="nearest")


image = torch.arange(24.0).view(1, 1, 4, 6)
got = torch.compile(stretch)(image)
torch.testing.assert_close(got, stretch(image))  # check
