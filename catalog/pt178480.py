# /// script
# [tool.compilewatch]
# title = "In-place celu with an alpha of zero is rejected in eager but runs once compiled"
# upstream = "pytorch/pytorch#178480"
# upstream_state = "closed"
# labels = ["area: inductor", "bot-triaged", "module: dynamo", "module: error checking", "module: nn", "oncall: pt2"]
# reported_version = "2.10.0"
# reported_kind = "missing_error"
# reported_error = "RuntimeError: ZeroDivisionError: alpha cannot be 0 for CELU"
# devices = ["cpu"]
# ///
import torch


@torch.compile(dynamic=True)
def activate(values, alpha):
    return torch.celu_(values, alpha)


try:
    activate(torch.linspace(-1, 1, 6), 0.0)
except RuntimeError:
    pass
else:
    raise SystemExit(1)  # check
