# /// script
# [tool.compilewatch]
# title = "Bilinear upsampling by a fractional factor with dynamic shapes converts an infinite bound to an integer"
# upstream = "pytorch/pytorch#163833"
# upstream_state = "open"
# labels = ["area: dynamic shapes", "area: inductor", "oncall: pt2"]
# reported_kind = "error"
# reported_error = "OverflowError: cannot convert float infinity to integer"
# devices = ["cpu"]
# ///
import torch
import torch.nn.functional as F


def enlarge(picture):
    return F.interpolate(picture, scale_factor=2.5, mode="bilinear", align_corners=True)


picture = torch.linspace(0, 1, 36).reshape(1, 1, 6, 6)
got = torch.compile(enlarge, dynamic=True)(picture)
torch.testing.assert_close(got, enlarge(picture))  # check
