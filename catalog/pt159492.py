# /// script
# [tool.compilewatch]
# title = "A bfloat16 product and a float32 addend are fused into one addmm, which rejects the mixed dtypes"
# upstream = "pytorch/pytorch#159492"
# upstream_state = "closed"
# labels = ["area: inductor", "inductor_pattern_match", "oncall: pt2"]
# reported_kind = "error"
# reported_error = "RuntimeError: self and mat2 must have the same dtype"
# devices = ["cpu"]
# ///
import torch


def residual(hidden, weight, skip):
    return hidden @ weight + skip


torch.manual_seed(0)
hidden, weight = torch.randn(20, 24).bfloat16(), torch.randn(24, 28).bfloat16()
torch.compile(residual)(hidden, weight, torch.randn(20, 28))
