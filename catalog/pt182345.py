# /// script
# [tool.compilewatch]
# title = "Export cannot index a vector with a 0-d integer tensor"
# upstream = "pytorch/pytorch#182345"
# upstream_state = "closed"
# labels = ["area: dynamic shapes", "area: export", "bot-triaged", "oncall: export", "oncall: pt2"]
# reported_version = "2.13.0"
# reported_kind = "error"
# reported_error = "GuardOnDataDependentSymNode: Could not extract specialized integer from data-dependent expression"
# devices = ["cpu"]
# ///
import torch


class Pick(torch.nn.Module):
    def forward(self, prices, slot):
        return prices[slot]


torch.export.export(Pick(), (torch.arange(4.0), torch.tensor(2)), strict=False)
