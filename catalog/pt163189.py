# /// script
# [tool.compilewatch]
# title = "Non-strict export leaves a fake tensor in a buffer that was registered as None"
# upstream = "pytorch/pytorch#163189"
# upstream_state = "open"
# labels = ["area: export"]
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch


class Lazy(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("memo", None)

    def forward(self, t):
        if self.memo is None:
            self.memo = t * 2
        return t + self.memo


net = Lazy()
torch.export.export(net, (torch.ones(2),), strict=False)
assert type(net.memo).__name__ != "FakeTensor"  # check
