# /// script
# [tool.compilewatch]
# title = "A gradient hook put on an intermediate tensor after a graph break never runs"
# upstream = "pytorch/pytorch#91468"
# upstream_state = "open"
# labels = ["area: dynamo", "area: gradients", "module: aotdispatch", "module: autograd", "module: correctness (silent)", "module: pt2-dispatcher", "months"]
# reported_kind = "wrong"
# reported_error = "gradient"
# devices = ["cpu"]
# ///
import torch


@torch.compile(backend="aot_eager")
def damped(weight):
    hidden = weight * 3
    score = hidden.square().sum()
    torch._dynamo.graph_break()
    hidden.register_hook(lambda upstream: None if upstream is None else upstream / 2)
    return score


weight = torch.ones(2, requires_grad=True)
damped(weight).backward()
torch.testing.assert_close(weight.grad, torch.full((2,), 9.0))  # check
