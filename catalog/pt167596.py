# /// script
# [tool.compilewatch]
# title = "A string that only serves as the key of a dict write is guarded, so the same graph is compiled for each one"
# upstream = "pytorch/pytorch#167596"
# upstream_state = "open"
# labels = ["area: dynamo", "area: recompiles", "enhancement", "module: dynamo", "oncall: pt2"]
# max_graphs = 1
# devices = ["cpu"]
# ///
import torch

visited = {}


@torch.compile(backend="eager")
def stage(signal, tag):
    visited[tag] = True
    return signal.exp()


for tag in ("stem", "body", "head"):
    visited.clear()
    stage(torch.zeros(3), tag)
