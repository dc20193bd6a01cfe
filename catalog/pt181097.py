# /// script
# [tool.compilewatch]
# title = "An exported module rejects a size of 1 that its Dim allows, when another input's size is a multiple of it"
# upstream = "pytorch/pytorch#181097"
# upstream_state = "closed"
# labels = ["area: dynamic shapes", "area: export", "bot-triaged", "oncall: export", "oncall: pt2"]
# reported_kind = "error"
# reported_error = "AssertionError at _assert: Guard failed"
# devices = ["cpu"]
# ///
import torch


class Weigh(torch.nn.Module):
    def forward(self, planes, weights):
        return planes.view(3, -1)[1] * weights


pixels = torch.export.Dim("pixels", min=1, max=10)
program = torch.export.export(
    Weigh(), (torch.ones(12), torch.ones(4)), dynamic_shapes=({0: 3 * pixels}, {0: pixels})
)
program.module()(torch.arange(3.0), torch.tensor([2.0]))
