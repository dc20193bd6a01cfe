# /// script
# [tool.compilewatch]
# title = "A graph that holds the backward of layer norm is compiled again for each batch size, despite dynamic=True"
# upstream = "pytorch/pytorch#172822"
# upstream_state = "open"
# labels = ["area: dynamic shapes", "area: gradients", "area: recompiles", "module: dynamic shapes", "oncall: pt2"]
# max_graphs = 1
# devices = ["cpu"]
# ///
import torch
from torch.fx.experimental.proxy_tensor import make_fx


def slope(points, gain):
    height = torch.nn.functional.layer_norm(points, (4,), gain).sin().sum()
    return torch.autograd.grad(height, points, create_graph=True)[0]


torch.manual_seed(0)
gain = torch.rand(4, requires_grad=True)
traced = make_fx(slope, tracing_mode="symbolic")(torch.randn(3, 4, requires_grad=True), gain)
fast = torch.compile(traced, backend="aot_eager", dynamic=True)
for count in (5, 6, 7):
    fast(torch.randn(count, 4, requires_grad=True), gain)
