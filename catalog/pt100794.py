# /// script
# [tool.compilewatch]
# title = "Convolution followed by nearest resizing to 1x1 yields wrong parameter gradients"
# upstream = "pytorch/pytorch#100794"
# upstream_state = "closed"
# labels = ["area: inductor", "area: gradients", "high priority", "module: correctness (silent)", "module: cpu inductor", "oncall: pt2", "triaged"]
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)


class ConvResize(nn.Module):
    def __init__(self):
        super().__init__()
        self.filter = nn.Conv2d(1, 1, 4)

    def forward(self, image):
        return F.interpolate(self.filter(image), size=[1, 1], mode="nearest")


net = ConvResize().train()
image = torch.ones(1, 1, 4, 4)
want = torch.autograd.grad(net(image).sum(), list(net.parameters()))  # check
result = torch.compile(net, fullgraph=True)(image)
result.backward(torch.ones_like(result))
torch.testing.assert_close(tuple(p.grad for p in net.parameters()), want)  # check
