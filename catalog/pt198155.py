# /// script
# [tool.compilewatch]
# title = "softmax runs on an integer tensor, one of many dtypes that only the eager kernels reject"
# upstream = "pytorch/pytorch#198155"
# upstream_state = "open"
# labels = ["area: inductor", "bot-triaged", "module: correctness (silent)", "module: inductor", "oncall: pt2", "release triage"]
# reported_version = "2.14.0"
# reported_kind = "missing_error"
# reported_error = "NotImplementedError: not implemented for 'Long'"
# devices = ["cpu"]
# ///
import torch


def shares(votes):
    return votes.softmax(dim=-1)


votes = torch.tensor([[2, 5, 1], [0, 3, 3]])
try:
    torch.compile(shares)(votes)
except RuntimeError:
    pass
else:  # check
    raise SystemExit(1)  # check
