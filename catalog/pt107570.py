# /// script
# [tool.compilewatch]
# title = "A shallow copy of a tensor with copy.copy breaks the graph"
# upstream = "pytorch/pytorch#107570"
# upstream_state = "closed"
# labels = ["area: dynamo", "area: recompiles", "oncall: pt2"]
# max_graph_breaks = 0
# devices = ["cpu"]
# ///
import copy

import torch


@torch.compile(backend="eager")
def doubled_twin(signal):
    return copy.copy(signal) * 2


doubled_twin(torch.arange(3.0))
