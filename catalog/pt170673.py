# /// script
# [tool.compilewatch]
# title = "Reading a parameter through .data leaves a fake tensor among the exported constants"
# upstream = "pytorch/pytorch#170673"
# upstream_state = "open"
# labels = ["area: export", "export-triaged", "oncall: export", "oncall: pt2"]
# reported_kind = "error"
# reported_error = "RuntimeError: We found a fake tensor in the exported program constant"
# devices = ["cpu"]
# ///
import torch


class FrozenShift(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.offset = torch.nn.Parameter(torch.tensor([1.0, -2.0, 0.5]))

    def forward(self, points):
        return points + self.offset.data


torch.export.export(FrozenShift(), (torch.ones(2, 3),), strict=False)
