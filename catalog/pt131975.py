# /// script
# [tool.compilewatch]
# title = "An input that starts to require a gradient causes a recompile even under no_grad, where it cannot matter"
# upstream = "pytorch/pytorch#131975"
# upstream_state = "closed"
# labels = ["area: dynamo", "area: recompiles", "dynamo-triage-jan2025", "module: dynamo", "oncall: pt2"]
# max_graphs = 1
# devices = ["cpu"]
# ///
import torch

score = torch.compile(lambda logits: logits.sigmoid().sum(), backend="eager")
with torch.no_grad():
    for trainable in (False, True):
        score(torch.ones(5, requires_grad=trainable))
