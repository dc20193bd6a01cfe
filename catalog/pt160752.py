# /// script
# [tool.compilewatch]
# title = "jacfwd of a function that calls one_hot fails to trace with dynamic shapes"
# upstream = "pytorch/pytorch#160752"
# upstream_state = "closed"
# labels = ["area: dynamic shapes", "area: dynamo", "area: gradients", "module: dynamo", "module: functorch", "oncall: pt2"]
# reported_kind = "error"
# reported_error = "RuntimeError: Cannot call numel() on tensor with symbolic sizes/strides"
# devices = ["cpu"]
# ///
import torch
import torch.nn.functional as F


def selected(scores, classes):
    return F.one_hot(classes, 4) * scores.square()


@torch.compile(backend="eager", dynamic=True)
def sensitivity(scores, classes):
    return torch.func.jacfwd(selected)(scores, classes)


torch.manual_seed(0)
sensitivity(torch.randn(5, 4), torch.tensor([3, 0, 1, 1, 2]))
