# /// script
# [tool.compilewatch]
# title = "Calling a lazy FX graph module breaks the graph"
# upstream = "pytorch/pytorch#154282"
# upstream_state = "open"
# labels = ["area: dynamo", "area: recompiles", "module: dynamo", "oncall: pt2"]
# max_graph_breaks = 0
# devices = ["cpu"]
# ///
import torch
from torch.fx._lazy_graph_module import _LazyGraphModule


def soften(level):
    return level.tanh() / 2


def pipeline(level, stage):
    return stage(level - 1) * 3


def deferred():
    return _LazyGraphModule.from_graphmodule(torch.fx.symbolic_trace(soften))


stage = deferred()
torch.compile(lambda level: pipeline(level, stage), backend="eager")(torch.arange(4.0))
