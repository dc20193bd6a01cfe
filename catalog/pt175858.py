# /// script
# [tool.compilewatch]
# title = "Storing a new key in a dict argument guards on all of its keys, so the second call is compiled again"
# upstream = "pytorch/pytorch#175858"
# upstream_state = "open"
# labels = ["area: dynamo", "area: recompiles", "bot-triaged", "feature", "function request", "module: compile ux", "module: compile-time"]
# max_graphs = 1
# devices = ["cpu"]
# ///
import torch


@torch.compile(backend="eager")
def annotate(record):
    record["energy"] = record["signal"].square().sum()


record = {"signal": torch.arange(4.0)}
annotate(record)
annotate(record)
