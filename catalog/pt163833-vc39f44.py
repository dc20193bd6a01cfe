# /// script
# [tool.compilewatch]
# title = "Bilinear upsampling gives NaN beside an infinity, where eager gives the infinity"
# parent = "pt163833"
# labels = ["area: inductor"]
# reported_version = "2.16.0"
# reported_kind = "wrong"
# reported_error = "value"
# devices = ["cpu"]
# ///
import torch


def enlarge(picture):
    return torch.nn.functional.interpolate(picture, scale_factor=2.5, mode="bilinear", align_corners=True)


picture = torch.linspace(0, 1, 36).view(1, 1, 6, 6)
picture[0, 0, 0, 0] = torch.inf
got = torch.compile(enlarge)(picture)
torch.testing.assert_close(got, enlarge(picture), equal_nan=True)  # check
