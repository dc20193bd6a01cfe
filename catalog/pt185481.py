# /// script
# [tool.compilewatch]
# title = "argmax accepts the boolean result of a comparison, which eager rejects"
# upstream = "pytorch/pytorch#185481"
# upstream_state = "open"
# labels = ["area: inductor", "module: error checking", "module: inductor", "oncall: pt2", "triaged"]
# reported_kind = "missing_error"
# reported_error = "RuntimeError: argmax(): does not support bool input"
# devices = ["cpu"]
# ///
import torch


def first_alarm(readings, timestamps):
    return timestamps[(readings > 3.0).argmax(dim=1)]


readings = torch.tensor([[1.0, 2.0, 5.0], [0.0, 4.0, 1.0]])
timestamps = torch.tensor([0.5, 1.5, 2.5])
try:
    torch.compile(first_alarm)(readings, timestamps)
except RuntimeError:
    pass
else:  # check
    raise SystemExit(1)  # check
