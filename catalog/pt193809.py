# /// script
# [tool.compilewatch]
# title = "Returning the pullback of torch.func.vjp from a compiled function raises an internal error"
# upstream = "pytorch/pytorch#193809"
# upstream_state = "open"
# labels = ["area: dynamo", "area: gradients", "bot-triaged", "dynamo-functorch", "module: functorch", "oncall: pt2"]
# reported_kind = "error"
# reported_error = "NotImplementedError: Cannot access storage of TensorWrapper"
# devices = ["cpu"]
# ///
import torch


@torch.compile(backend="aot_eager")
def linearise(point):
    value, pullback = torch.func.vjp(torch.tanh, point)
    return value, pullback


point = torch.linspace(-1, 1, 5, requires_grad=True)
value, pullback = linearise(point)
torch.testing.assert_close(pullback(torch.ones(5))[0], 1 - value.square())  # check
