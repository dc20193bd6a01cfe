# /// script
# [tool.compilewatch]
# title = "torch.full cannot be lowered when its fill value is a symbolic comparison"
# upstream = "pytorch/pytorch#128161"
# upstream_state = "closed"
# labels = ["area: inductor", "area: dynamic shapes", "module: inductor", "oncall: pt2", "triaged"]
# reported_kind = "error"
# devices = ["cpu"]
# ///
import torch

torch.manual_seed(0)


@torch.compile(dynamic=True)
def size_class(length):
    is_long = torch.full((1,), length >= 1024, dtype=torch.bool)
    return is_long + 1


got = size_class(1024)
assert got.tolist() == [2], got  # check
