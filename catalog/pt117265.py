# /// script
# [tool.compilewatch]
# title = "A backward pre-hook registered after the first compiled call is ignored, so the gradient is wrong"
# upstream = "pytorch/pytorch#117265"
# upstream_state = "open"
# labels = ["area: dynamo", "area: gradients"]
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch


class Triple(torch.nn.Module):
    def forward(self, signal):
        return signal * 3


triple = Triple()
total = torch.compile(lambda signal: triple(signal).sum(), backend="aot_eager")
signal = torch.ones(4, requires_grad=True)
total(signal)
triple.register_full_backward_pre_hook(lambda module, incoming: (-incoming[0],))
total(signal).backward()
torch.testing.assert_close(signal.grad, torch.full((4,), -3.0))  # check
