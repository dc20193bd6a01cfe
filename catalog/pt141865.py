# /// script
# [tool.compilewatch]
# title = "A 1x1 float32 Linear accepts a float16 input once compiled"
# upstream = "pytorch/pytorch#141865"
# upstream_state = "closed"
# labels = ["area: inductor", "oncall: cpu inductor", "oncall: pt2", "triaged"]
# reported_kind = "missing_error"
# reported_error = "RuntimeError: mat1 and mat2 must have the same dtype, but got Half and Float"
# devices = ["cpu"]
# ///
import torch
from torch import nn

torch.manual_seed(0)


class Gain(nn.Module):
    def __init__(self):
        super().__init__()
        self.proj = nn.Linear(1, 1)

    def forward(self, signal):
        return self.proj(signal)


fast = torch.compile(Gain().eval())
half_signal = torch.randn(1, 1, dtype=torch.float16)
try:
    fast(half_signal)
except RuntimeError:
    pass
else:
    raise SystemExit(1)  # check
