# /// script
# [tool.compilewatch]
# title = "Floor-dividing the smallest int32 by -1 kills the process with SIGFPE when compiled"
# upstream = "pytorch/pytorch#184406"
# upstream_state = "closed"
# labels = ["area: inductor", "oncall: cpu inductor", "oncall: pt2"]
# reported_version = "2.10.0"
# reported_kind = "crash"
# reported_error = "SIGFPE"
# devices = ["cpu"]
# tied_to = "cpu"
# ///
import torch

torch.manual_seed(0)


@torch.compile(backend="inductor")
def quotient(numerator, denominator):
    return torch.floor_divide(numerator, denominator)


lowest = torch.full((1,), torch.iinfo(torch.int32).min, dtype=torch.int32)
minus_one = torch.full((1,), -1, dtype=torch.int32)
got = quotient(lowest, minus_one)
assert torch.equal(got, torch.floor_divide(lowest, minus_one))  # check
