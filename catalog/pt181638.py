# /// script
# [tool.compilewatch]
# title = "cumprod over a flattened layer norm never finishes compiling when gradients are needed"
# upstream = "pytorch/pytorch#181638"
# upstream_state = "open"
# labels = ["bot-triaged", "oncall: cpu inductor", "oncall: pt2"]
# reported_kind = "timeout"
# timeout = 30.0
# devices = ["cpu"]
# ///
import torch

torch.manual_seed(0)


norm = torch.nn.LayerNorm(8)


def running_product(blocks):
    return norm(blocks).flatten().cumprod(0)


torch.compile(running_product)(torch.randn(8, 8, 8, 8))
