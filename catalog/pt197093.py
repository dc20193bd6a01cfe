# /// script
# [tool.compilewatch]
# title = "An f-string applies its format spec to a symbolic size as if the size were a string"
# upstream = "pytorch/pytorch#197093"
# upstream_state = "open"
# labels = ["area: dynamic shapes", "area: dynamo", "bot-triaged", "module: dynamic shapes", "oncall: pt2"]
# reported_version = "2.14.0"
# reported_kind = "error"
# reported_error = "ValueError: Unknown format code"
# devices = ["cpu"]
# ///
import torch


@torch.compile(backend="eager", dynamic=True)
def describe(batch):
    return batch + 1, f"{batch.size(1):03d} columns"


describe(torch.zeros(2, 5))
