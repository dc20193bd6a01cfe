# /// script
# [tool.compilewatch]
# title = "A module whose CUDA graphs were first recorded in inference mode cannot be trained afterwards"
# upstream = "pytorch/pytorch#135892"
# upstream_state = "open"
# labels = ["area: gradients", "area: inductor", "high priority", "inference mode", "module: cuda graphs", "oncall: pt2", "triaged"]
# devices = ["cuda"]
# reported_kind = "error"
# unverified = true
# ///
import torch

torch.manual_seed(0)
fast = torch.compile(torch.nn.Linear(32, 64, device="cuda", dtype=torch.bfloat16), mode="max-autotune")
batch = torch.randn(8, 32, device="cuda", dtype=torch.bfloat16)
with torch.inference_mode():
    for _ in range(3):
        fast(batch)
# The first step warms up, and the second fails as it records.
for _ in range(2):
    fast.zero_grad()
    fast(batch).mean().backward()
