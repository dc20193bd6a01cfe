# /// script
# [tool.compilewatch]
# title = "Returning a list that contains itself sends Dynamo into endless recursion"
# upstream = "pytorch/pytorch#149881"
# upstream_state = "open"
# labels = ["area: dynamo", "oncall: pt2"]
# reported_kind = "error"
# reported_error = "RecursionError"
# devices = ["cpu"]
# ///
import torch


@torch.compile(backend="eager")
def make_ring(values):
    ring = [1]
    ring.append(ring)
    return values * 2, ring


make_ring(torch.ones(2))
