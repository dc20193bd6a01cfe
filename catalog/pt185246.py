# /// script
# [tool.compilewatch]
# title = "bernoulli samples from a probability above 1 instead of raising"
# upstream = "pytorch/pytorch#185246"
# upstream_state = "open"
# labels = ["actionable", "area: inductor", "area: random", "bot-triaged", "module: correctness (silent)", "module: dynamo", "module: error checking"]
# reported_version = "2.11.0"
# reported_kind = "missing_error"
# reported_error = "RuntimeError: Expected p_in >= 0 && p_in <= 1 to be true"
# devices = ["cpu"]
# ///
import torch


@torch.compile
def toss(chances):
    return chances.bernoulli()


torch.manual_seed(0)
try:
    toss(torch.tensor([0.25, 1.5, 0.75]))
except RuntimeError:
    pass
else:  # check
    raise SystemExit(1)  # check
