# /// script
# [tool.compilewatch]
# title = "binary_cross_entropy computes a loss for targets above 1 instead of raising"
# upstream = "pytorch/pytorch#193757"
# upstream_state = "open"
# labels = ["area: inductor", "bot-triaged", "high priority", "module: correctness (silent)", "module: cpu", "module: inductor"]
# reported_version = "2.13.0"
# reported_kind = "missing_error"
# reported_error = "RuntimeError: all elements of target should be between 0 and 1"
# devices = ["cpu"]
# ///
import torch
import torch.nn.functional as F


def loss(probability, label):
    return F.binary_cross_entropy(probability, label)


probability = torch.tensor([0.2, 0.6, 0.9])
label = torch.tensor([0.0, 2.0, 1.0])
try:
    torch.compile(loss)(probability, label)
except RuntimeError:
    pass
else:  # check
    raise SystemExit(1)  # check
