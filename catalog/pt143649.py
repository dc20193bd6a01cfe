# /// script
# [tool.compilewatch]
# title = "In-place integer floor division by zero kills the process with SIGFPE"
# upstream = "pytorch/pytorch#143649"
# upstream_state = "open"
# labels = ["area: inductor"]
# reported_version = "2.6.0a0"
# reported_kind = "crash"
# reported_error = "SIGFPE"
# devices = ["cpu"]
# tied_to = "cpu"
# ///
import torch

torch.manual_seed(0)


@torch.compile
def share_out(amounts, parts):
    return amounts.floor_divide_(parts)


amounts = torch.tensor([2, 5])
parts = torch.tensor([0])
try:
    share_out(amounts, parts)
except RuntimeError:
    pass
else:
    raise SystemExit(1)  # check
