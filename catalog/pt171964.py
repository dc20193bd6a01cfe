# /// script
# [tool.compilewatch]
# title = "An unflattened module loses its signature, so it cannot be exported again with the same dynamic shapes"
# upstream = "pytorch/pytorch#171964"
# upstream_state = "open"
# labels = ["area: dynamic shapes", "area: export", "oncall: export", "oncall: pt2"]
# reported_kind = "error"
# reported_error = "UserError: Detected mismatch between the structure"
# devices = ["cpu"]
# ///
import torch


class Squash(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.curve = torch.nn.Tanh()

    def forward(self, rows):
        return self.curve(rows) * 3


example = (torch.ones(4, 3),)
shapes = ({0: torch.export.Dim("count")},)
nested = torch.export.unflatten(torch.export.export(Squash(), example, dynamic_shapes=shapes))
torch.export.export(nested, example, dynamic_shapes=shapes)
