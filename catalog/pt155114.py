# /// script
# [tool.compilewatch]
# title = "Export leaves a fake tensor in a submodule's cache, so the original model then returns fake tensors"
# upstream = "pytorch/pytorch#155114"
# upstream_state = "closed"
# labels = ["area: export", "high priority", "oncall: export", "oncall: pt2"]
# reported_version = "2.6.0"
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch


class Ramp(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("table", torch.arange(3.0))
        self.known = {}

    def forward(self, signal):
        if "squares" not in self.known:
            self.known["squares"] = self.table.square()
        return signal + self.known["squares"]


net = torch.nn.Sequential(Ramp())
torch.export.export(net, (torch.ones(3),), strict=False)
assert type(net(torch.ones(3))) is torch.Tensor  # check
