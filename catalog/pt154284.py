# /// script
# [tool.compilewatch]
# title = "A Hessian of a Hessian fails while Dynamo traces the inner backward pass"
# upstream = "pytorch/pytorch#154284"
# upstream_state = "open"
# labels = ["area: dynamo", "area: gradients"]
# reported_kind = "error"
# reported_error = "found two different devices cpu, meta"
# devices = ["cpu"]
# ///
import torch
from torch.func import hessian

torch.manual_seed(0)
coupling = torch.randn(2, 2)


def potential(position):
    return (coupling @ position).tanh()


torch.compile(hessian(hessian(potential)), backend="eager")(torch.randn(2))
