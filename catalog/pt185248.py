# /// script
# [tool.compilewatch]
# title = "torch.normal samples with a negative standard deviation instead of raising"
# upstream = "pytorch/pytorch#185248"
# upstream_state = "open"
# labels = ["actionable", "area: inductor", "area: random", "bot-triaged", "module: correctness (silent)", "module: dynamo", "module: random"]
# reported_kind = "missing_error"
# reported_error = "RuntimeError: normal expects all elements of std >= 0.0"
# devices = ["cpu"]
# ///
import torch


@torch.compile
def perturb(centres, spreads):
    return torch.normal(centres, spreads)


torch.manual_seed(0)
try:
    perturb(torch.ones(3), torch.tensor([0.5, -2.0, 1.0]))
except RuntimeError:
    pass
else:  # check
    raise SystemExit(1)  # check
