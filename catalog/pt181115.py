# /// script
# [tool.compilewatch]
# title = "The gradient of two average poolings with dynamic shapes gives an index that sympy cannot simplify"
# upstream = "pytorch/pytorch#181115"
# upstream_state = "closed"
# labels = ["area: dynamic shapes", "area: gradients", "area: inductor", "bot-triaged", "module: cpu", "module: crash", "module: dynamic shapes", "module: inductor"]
# reported_kind = "error"
# reported_error = "AttributeError: 'StrictLessThan' object has no attribute 'diff'"
# devices = ["cpu"]
# ///
import torch
import torch.nn.functional as F

torch.manual_seed(0)
project = torch.nn.Linear(3, 13)


def score(features):
    coarse = F.avg_pool2d(F.avg_pool2d(project(features), 2), 2)
    return F.gelu(coarse, approximate="tanh").mean()


slope = torch.func.grad(score)
features = torch.randn(4, 4, 9, 3)
got = torch.compile(slope, dynamic=True)(features)
torch.testing.assert_close(got, slope(features))  # check
