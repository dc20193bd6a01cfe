# /// script
# [tool.compilewatch]
# title = "torch.full with a float64 tensor as the fill keeps using the first call's value"
# upstream = "pytorch/pytorch#166253"
# upstream_state = "closed"
# labels = ["area: inductor", "area: dynamo", "area: dynamic shapes", "oncall: pt2"]
# reported_version = "2.9.0"
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch

torch.manual_seed(0)


@torch.compile
def pair_of(level):
    return torch.full((2,), level, dtype=torch.float64)


first = pair_of(torch.tensor(5.0, dtype=torch.float64))
second = pair_of(torch.tensor(10.0, dtype=torch.float64))
assert first.tolist() == [5.0, 5.0], first  # check
assert second.tolist() == [10.0, 10.0], second  # check
