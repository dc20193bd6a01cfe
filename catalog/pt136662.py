# /// script
# [tool.compilewatch]
# title = "torch.func.grad under Inductor counts only one of two in-place column updates"
# upstream = "pytorch/pytorch#136662"
# upstream_state = "open"
# labels = ["area: inductor", "area: gradients", "oncall: pt2"]
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch

torch.manual_seed(0)


def energy(points):
    acc = torch.zeros_like(points)
    for _ in range(2):
        acc[:, 0] += points[:, 2].abs()
    return acc.sum()


def slope(points):
    return torch.func.grad(energy)(points)


points = torch.randn(2, 3)
want = slope(points)  # check
got = torch.compile(slope, backend="inductor", fullgraph=True)(points)
torch.testing.assert_close(got, want)  # check
