# /// script
# [tool.compilewatch]
# title = "Non-strict export turns a parameter that is reached through a plain list into a separate constant"
# upstream = "pytorch/pytorch#163303"
# upstream_state = "open"
# labels = ["area: export", "area: gradients"]
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch


class Listed(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = torch.nn.Parameter(torch.tensor([2.0, 3.0]))
        self.shortcuts = [self.scale]

    def forward(self, signal):
        return signal * self.shortcuts[0]


program = torch.export.export(Listed(), (torch.ones(2),), strict=False)
assert not program.constants, list(program.constants)  # check
