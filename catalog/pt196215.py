# /// script
# [tool.compilewatch]
# title = "Reading a tensor's storage offset breaks the graph, although its sizes and strides can be read"
# upstream = "pytorch/pytorch#196215"
# upstream_state = "open"
# labels = ["area: dynamo", "area: recompiles", "bot-triaged", "enhancement", "module: dynamo", "oncall: pt2"]
# max_graph_breaks = 0
# devices = ["cpu"]
# ///
import torch


@torch.compile(backend="eager")
def locate(window):
    return window.sum(), window.storage_offset()


locate(torch.arange(8.0)[3:6])
