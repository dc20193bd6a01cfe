# /// script
# [tool.compilewatch]
# title = "vmap over autograd.grad fails when the backward belongs to a compiled function"
# upstream = "pytorch/pytorch#138422"
# upstream_state = "open"
# labels = ["area: gradients", "area: inductor", "module: functorch", "module: pt2-dispatcher", "module: vmap", "oncall: pt2"]
# reported_kind = "error"
# reported_error = "RuntimeError: trying to call a compiled backward function within vmap/grad/vjp"
# devices = ["cpu"]
# ///
import torch

angles = torch.linspace(0, 1, 3, requires_grad=True)
heights = torch.compile(lambda t: t.sin())(angles)


def jacobian_row(selector):
    return torch.autograd.grad(heights, angles, selector)[0]


jacobian = torch.vmap(jacobian_row)(torch.eye(3))
torch.testing.assert_close(jacobian, angles.cos().diag())  # check
