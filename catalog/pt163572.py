# /// script
# [tool.compilewatch]
# title = "The partitioner fails on a tensor that is zeroed, flattened and zeroed again, with dynamic shapes"
# upstream = "pytorch/pytorch#163572"
# upstream_state = "open"
# labels = ["area: dynamic shapes", "area: gradients", "area: inductor", "oncall: pt2", "topic: fuzzer"]
# reported_kind = "error"
# reported_error = "AssertionError: was invalid, but is output"
# devices = ["cpu"]
# ///
import torch


@torch.compile(dynamic=True)
def blank_twice(volume):
    flat = volume.clone().zero_().view(20)
    return flat.clone().zero_()


blank_twice(torch.ones(5, 2, 2, requires_grad=True)).sum().backward()
