# /// script
# [tool.compilewatch]
# title = "Testing a compiled module for truth falls back on len(), which an ordinary module does not have"
# upstream = "pytorch/pytorch#196253"
# upstream_state = "open"
# labels = ["area: dynamo", "bot-triaged", "module: dynamo", "module: regression", "oncall: pt2", "release triage"]
# reported_version = "2.15.0a0"
# reported_kind = "error"
# reported_error = "TypeError: does not support len()"
# devices = ["cpu"]
# ///
import torch

activation = torch.compile(torch.nn.Tanh(), backend="eager")
signal = activation(torch.ones(2))
if activation:
    signal = activation(signal)
