# /// script
# [tool.compilewatch]
# title = "A reduce-overhead module inside a non-reentrant checkpoint fails when its graph is replayed"
# upstream = "pytorch/pytorch#154306"
# upstream_state = "open"
# labels = ["area: gradients", "area: inductor"]
# devices = ["cuda"]
# reported_version = "2.6.0"
# reported_kind = "error"
# reported_error = "RuntimeError: TODO: graph recording observed an input tensor deallocate during graph recording that did not occur during replay"
# workaround = "Pass use_reentrant=True."
# ///
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

torch.manual_seed(0)
core = nn.Sequential(nn.Linear(32, 32), nn.GELU())
# Only the middle of the checkpointed block is compiled.
block = nn.Sequential(nn.Linear(32, 32), torch.compile(core, mode="reduce-overhead"), nn.Linear(32, 32))
block.to("cuda")
for _ in range(5):
    block.zero_grad()
    batch = torch.randn(4, 32, device="cuda", requires_grad=True)
    checkpoint(block, batch, use_reentrant=False).sum().backward()
