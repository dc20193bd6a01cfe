# /// script
# [tool.compilewatch]
# title = "getattr with a default returns the default for a method that a tensor does have"
# upstream = "pytorch/pytorch#171663"
# upstream_state = "open"
# labels = ["area: dynamo", "oncall: pt2"]
# reported_kind = "error"
# reported_error = "TypeError: 'NoneType' object is not callable"
# devices = ["cpu"]
# ///
import torch


@torch.compile(backend="eager")
def pool(features):
    reducer = getattr(features * 2, "mean", None)
    return reducer(dim=0)


pool(torch.ones(2, 3))
