# /// script
# [tool.compilewatch]
# title = "A tensor still claims to require a gradient after detach_ inside a compiled function"
# upstream = "pytorch/pytorch#176854"
# upstream_state = "closed"
# labels = ["area: dynamo", "area: gradients", "bot-mislabeled", "bot-triaged", "dynamo-triage-dec2025", "high priority", "module: dynamo"]
# reported_kind = "wrong"
# reported_error = "value"
# devices = ["cpu"]
# ///
import torch


@torch.compile(backend="eager")
def cut_off(weight):
    state = weight.cos()
    state.detach_()
    return state * 4, state.requires_grad


_, still_tracked = cut_off(torch.ones(3, requires_grad=True))
assert not still_tracked  # check
