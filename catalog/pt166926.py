# /// script
# [tool.compilewatch]
# title = "A checkpoint around a compiled function recomputes with another graph once a new shape was seen"
# upstream = "pytorch/pytorch#166926"
# upstream_state = "open"
# labels = ["area: dynamo", "area: gradients", "area: dynamic shapes", "high priority", "module: activation checkpointing", "module: dynamo", "oncall: pt2"]
# reported_kind = "error"
# reported_error = "CheckpointError"
# devices = ["cpu"]
# ///
import torch
from torch.utils.checkpoint import checkpoint


@torch.compile(backend="aot_eager")
def block(t):
    return t.reshape(2, -1).sin().sum(0).cos()


short, long = torch.ones(4, 3, requires_grad=True), torch.ones(6, 5, requires_grad=True)
loss = sum(checkpoint(block, each, use_reentrant=False).sum() for each in (short, long))
loss.backward()
