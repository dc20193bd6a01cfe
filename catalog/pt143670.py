# /// script
# [tool.compilewatch]
# title = "A membership test is guarded on the key's value and not on its outcome, so each key is compiled again"
# upstream = "pytorch/pytorch#143670"
# upstream_state = "open"
# labels = ["area: dynamo", "area: recompiles", "oncall: pt2"]
# max_graphs = 2
# devices = ["cpu"]
# ///
import torch


@torch.compile(backend="eager")
def advance(state, cache, layer):
    return state * 2 if layer in cache else state


for layer in (3, 4, 5, 6):
    advance(torch.ones(3), {layer: "filled"}, layer)
