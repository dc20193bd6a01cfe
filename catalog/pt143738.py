# /// script
# [tool.compilewatch]
# title = "Average pooling over int64 values comes out as all zeros"
# upstream = "pytorch/pytorch#143738"
# upstream_state = "closed"
# labels = ["area: inductor", "oncall: cpu inductor", "oncall: pt2", "triaged"]
# reported_kind = "wrong"
# devices = ["cpu"]
# tied_to = "cpu"
# ///
import torch
import torch.nn as nn
import torch.nn.functional as F

torch.manual_seed(0)


class PooledOrder(nn.Module):
    def forward(self, scores):
        order = scores.argsort(dim=3)
        return F.avg_pool2d(order, 2, 2)


net = PooledOrder()
scores = torch.randn(1, 1, 2, 4)
want = net(scores)  # check
got = torch.compile(net)(scores)
torch.testing.assert_close(got, want)  # check
