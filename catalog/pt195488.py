# /// script
# [tool.compilewatch]
# title = "An exception inside a compiled autocast block leaves autocast switched on for the caller"
# upstream = "pytorch/pytorch#195488"
# upstream_state = "open"
# labels = ["area: dynamo", "bot-triaged", "module: amp (automated mixed precision)", "module: correctness (silent)", "module: dynamo", "oncall: pt2"]
# reported_kind = "wrong"
# reported_error = "state"
# devices = ["cpu"]
# tied_to = "cpu"
# ///
import torch


@torch.compile(backend="eager")
def pick(table, slots):
    with torch.autocast("cpu", dtype=torch.bfloat16):
        return table.take(slots)


table = torch.eye(3)
try:
    pick(table, torch.tensor([1, 40]))
except IndexError:
    pass
assert (table @ table).dtype == torch.float32  # check
