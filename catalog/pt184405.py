# /// script
# [tool.compilewatch]
# title = "A compiled factory call keeps returning float32 after the default dtype has become float64"
# upstream = "pytorch/pytorch#184405"
# upstream_state = "closed"
# labels = ["area: dynamo", "area: inductor", "bot-triaged", "module: correctness (silent)", "module: dynamo", "oncall: pt2", "triage review"]
# reported_kind = "wrong"
# reported_error = "dtype"
# devices = ["cpu"]
# ///
import torch


@torch.compile
def blank():
    return torch.zeros(5)


blank()
torch.set_default_dtype(torch.float64)
got = blank()
assert got.dtype == torch.float64, got.dtype  # check
