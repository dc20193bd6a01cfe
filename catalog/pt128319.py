# /// script
# [tool.compilewatch]
# title = "A module that counts its calls in an int attribute is compiled again and again"
# upstream = "pytorch/pytorch#128319"
# upstream_state = "closed"
# labels = ["area: dynamic shapes", "area: dynamo", "area: recompiles", "dynamo-triage-june2024", "high priority", "module: dynamic shapes", "module: dynamo", "module: guards"]
# max_graphs = 2
# devices = ["cpu"]
# ///
import torch


class Ticker(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.ticks = 0

    def forward(self, t):
        self.ticks += 1
        return t.relu()


fast = torch.compile(Ticker(), backend="eager")
for _ in range(6):
    fast(torch.ones(2))
