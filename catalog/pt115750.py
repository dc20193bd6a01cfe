# /// script
# [tool.compilewatch]
# title = "A module's backward hook is ignored if it is registered after the first compiled call"
# upstream = "pytorch/pytorch#115750"
# upstream_state = "open"
# labels = ["area: dynamo", "area: gradients", "oncall: pt2"]
# reported_kind = "wrong"
# reported_error = "gradient"
# devices = ["cpu"]
# ///
import torch

gate = torch.nn.Tanh()


@torch.compile(backend="eager")
def gated(signal):
    return gate(signal)


def reverse(module, into, out_of):
    return (-into[0],)


signal = torch.zeros(4, requires_grad=True)
gated(signal)
gate.register_full_backward_hook(reverse)
gated(signal).sum().backward()
torch.testing.assert_close(signal.grad, -torch.ones(4))  # check
