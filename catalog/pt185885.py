# /// script
# [tool.compilewatch]
# title = "index_add wraps a negative index round to the last row instead of raising"
# upstream = "pytorch/pytorch#185885"
# upstream_state = "open"
# labels = ["area: inductor", "bot-triaged", "module: inductor", "oncall: pt2", "triaged"]
# reported_kind = "missing_error"
# reported_error = "RuntimeError: index -1 is out of bounds for dimension 0 with size 4"
# devices = ["cpu"]
# ///
import torch


def deposit(totals, slots, amounts):
    return totals.index_add(0, slots, amounts)


totals = torch.zeros(4, 2)
slots = torch.tensor([1, -1])
amounts = torch.full((2, 2), 5.0)
try:
    torch.compile(deposit)(totals, slots, amounts)
except (IndexError, RuntimeError):
    pass
else:  # check
    raise SystemExit(1)  # check
