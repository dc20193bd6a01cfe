# /// script
# [tool.compilewatch]
# title = "With bfloat16 as the default dtype, compiled randn returns float32"
# upstream = "pytorch/pytorch#138015"
# upstream_state = "closed"
# labels = ["area: inductor", "area: random", "needs reproduction", "oncall: pt2", "triaged"]
# reported_version = "2.4.1"
# reported_kind = "wrong"
# reported_error = "dtype"
# devices = ["cpu"]
# ///
import torch

torch.manual_seed(0)
torch.set_default_dtype(torch.bfloat16)


@torch.compile
def draw_noise():
    return torch.randn(1, dtype=torch.bfloat16)


noise = draw_noise()
assert noise.dtype == torch.bfloat16, noise.dtype  # check
