# /// script
# [tool.compilewatch]
# title = "Gradients cannot be accumulated over steps under reduce-overhead, because the next step overwrites .grad"
# upstream = "pytorch/pytorch#169545"
# upstream_state = "open"
# labels = ["area: gradients", "area: inductor", "module: cuda graphs", "module: inductor", "oncall: pt2", "PT2-Bug-Bash"]
# devices = ["cuda"]
# reported_kind = "error"
# reported_error = "RuntimeError: Error: accessing tensor output of CUDAGraphs that has been overwritten by a subsequent run"
# ///
import torch

torch.manual_seed(0)
head = torch.nn.Linear(10, 1, device="cuda")
fast = torch.compile(head, mode="reduce-overhead", fullgraph=True)
samples = torch.randn(4, 10, device="cuda")
# The gradients are never cleared, so each backward adds to those of the one before.
for sample in samples:
    torch.compiler.cudagraph_mark_step_begin()
    fast(sample.clone().requires_grad_()).clone().sum().backward()
torch.testing.assert_close(head.weight.grad, samples.sum(0, keepdim=True))  # check
