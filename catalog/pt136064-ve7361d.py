# /// script
# [tool.compilewatch]
# title = "A same-dtype view that is overwritten with a tensor that needs a gradient loses requires_grad"
# parent = "pt136064"
# labels = ["area: gradients", "area: inductor"]
# reported_version = "2.16.0"
# reported_kind = "wrong"
# reported_error = "requires_grad"
# devices = ["cpu"]
# ///
import torch


def overwrite(target, source):
    view = target.view(torch.float32)
    view.copy_(source)
    return view


source = torch.ones(4, 4, requires_grad=True)
got = torch.compile(overwrite)(torch.zeros(4, 4, requires_grad=True), source)
assert got.requires_grad == overwrite(torch.zeros(4, 4, requires_grad=True), source).requires_grad  # check
