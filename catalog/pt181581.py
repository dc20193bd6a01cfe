# /// script
# [tool.compilewatch]
# title = "A gradient taken with create_graph=True through a compiled function silently has no graph"
# upstream = "pytorch/pytorch#181581"
# upstream_state = "closed"
# labels = ["area: gradients", "bot-triaged", "high priority", "module: aotdispatch", "module: correctness (silent)", "module: decompositions"]
# reported_kind = "wrong"
# reported_error = "requires_grad"
# devices = ["cpu"]
# ///
import torch


def critic(sample, weight):
    return (sample @ weight).sum()


sample = torch.ones(2, 3, requires_grad=True)
weight = torch.ones(3, 4, requires_grad=True)
score = torch.compile(critic, backend="aot_eager")(sample, weight)
(slope,) = torch.autograd.grad(score, sample, create_graph=True)
assert slope.requires_grad, "a penalty on this gradient would train nothing"  # check
