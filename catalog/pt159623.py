# /// script
# [tool.compilewatch]
# title = "Export ignores no_grad around an in-place update of a parameter, and refuses the update"
# upstream = "pytorch/pytorch#159623"
# upstream_state = "closed"
# labels = ["area: export", "area: gradients", "oncall: export", "oncall: pt2"]
# reported_kind = "error"
# reported_error = "RuntimeError: a leaf Variable that requires grad"
# devices = ["cpu"]
# ///
import torch


class Capped(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.tensor([0.5, 3.0, -4.0]))

    def forward(self, signal):
        with torch.no_grad():
            self.gain.clamp_(-1, 1)
        return signal * self.gain


torch.export.export(Capped(), (torch.ones(3),), strict=False)
