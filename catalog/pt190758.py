# /// script
# [tool.compilewatch]
# title = "With a low activation memory budget, dropout's backward draws a new mask instead of using the forward's"
# upstream = "pytorch/pytorch#190758"
# upstream_state = "open"
# labels = ["area: gradients", "area: random", "bot-triaged", "module: activation checkpointing", "module: aotdispatch", "module: correctness (silent)", "module: pt2-dispatcher"]
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch
import torch._functorch.config

torch._functorch.config.activation_memory_budget = 0.0


def thin(t):
    return torch.nn.functional.dropout(t, 0.5, training=True)


torch.manual_seed(0)
t = torch.ones(64, requires_grad=True)
out = torch.compile(thin)(t)
out.sum().backward()
assert torch.equal(out != 0, t.grad != 0), "the backward used another mask"  # check
