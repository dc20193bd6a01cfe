# /// script
# [tool.compilewatch]
# title = "The gradient of amin over atan2 is lost where the backward recomputes a slightly different angle"
# upstream = "pytorch/pytorch#186799"
# upstream_state = "open"
# labels = ["area: gradients", "area: inductor", "module: autograd", "oncall: cpu inductor", "oncall: pt2"]
# reported_version = "2.13.0.dev20260608"
# reported_kind = "wrong"
# reported_error = "gradient"
# devices = ["cpu"]
# ///
import torch


def lowest_bearing(north, east):
    return north.atan2(east).amin(1)


torch.manual_seed(3)
north = torch.randn(24, 3, requires_grad=True)
east = torch.randn(24, 3)
(want,) = torch.autograd.grad(lowest_bearing(north, east).sum(), north)  # check
torch.compile(lowest_bearing)(north, east).sum().backward()
torch.testing.assert_close(north.grad, want)  # check
