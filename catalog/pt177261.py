# /// script
# [tool.compilewatch]
# title = "Differentiating a jvp of stacked linear layers touches a zero tensor that has no memory, and segfaults"
# upstream = "pytorch/pytorch#177261"
# upstream_state = "open"
# labels = ["area: gradients", "area: inductor", "bot-mislabeled", "bot-triaged", "high priority", "module: crash", "module: inductor"]
# reported_kind = "crash"
# reported_error = "SIGSEGV"
# devices = ["cpu"]
# ///
import torch
from torch import nn

torch.manual_seed(0)
field = nn.Sequential(nn.Linear(3, 8), nn.Linear(8, 8), nn.Linear(8, 1))


@torch.compile
def rate_of_change(event):
    time, place = event[:1].clone(), event[1:]
    return torch.func.jvp(lambda t: field(torch.cat([t, place])), (time,), (torch.ones_like(time),))[1]


rate_of_change(torch.randn(3)).sum().backward()
