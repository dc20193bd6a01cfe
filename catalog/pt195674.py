# /// script
# [tool.compilewatch]
# title = "Subtracting a boolean mask from 1 is evaluated where eager refuses it"
# upstream = "pytorch/pytorch#195674"
# upstream_state = "open"
# labels = ["area: inductor", "bot-triaged", "module: correctness (silent)", "module: inductor", "oncall: pt2", "release triage"]
# reported_kind = "missing_error"
# reported_error = "NotImplementedError: Subtraction, the `-` operator, with a bool tensor is not supported. Use the `~` or `logical_not()` operator instead."
# devices = ["cpu"]
# ///
import torch


def keep_weight(scores):
    dropped = scores > 0.5
    return 1 - dropped


scores = torch.tensor([0.1, 0.7, 0.4])
try:
    torch.compile(keep_weight)(scores)
except RuntimeError:
    pass
else:  # check
    raise SystemExit(1)  # check
