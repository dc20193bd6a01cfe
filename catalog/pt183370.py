# /// script
# [tool.compilewatch]
# title = "Instance norm, RReLU, flatten, exp and batch norm fuse into loops of different shapes"
# upstream = "pytorch/pytorch#183370"
# upstream_state = "closed"
# labels = ["area: inductor", "bot-triaged", "oncall: cpu inductor", "oncall: pt2", "triaged"]
# reported_version = "2.11.0"
# reported_kind = "error"
# reported_error = "AssertionError: unexpected group: ((8, 7, 9), ()) != (56, 9), ()"
# devices = ["cpu"]
# tied_to = "cpu"
# ///
import torch
from torch import nn

torch.manual_seed(31)
front = nn.Sequential(nn.InstanceNorm2d(7), nn.RReLU().eval(), nn.Flatten())
back = nn.BatchNorm1d(7 * 3 * 3).eval()
images = torch.randn(8, 7, 3, 3)
torch.compile(lambda: back(front(images).clamp(max=10).exp()))()
