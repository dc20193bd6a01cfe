# /// script
# [tool.compilewatch]
# title = "A dual tensor passed to a compiled function comes out without its forward-mode tangent"
# upstream = "pytorch/pytorch#187284"
# upstream_state = "closed"
# labels = ["area: gradients", "area: inductor", "bot-triaged", "high priority", "module: aotdispatch", "module: correctness (silent)", "module: dynamo"]
# reported_kind = "wrong"
# reported_error = "structure"
# devices = ["cpu"]
# ///
import torch
from torch.autograd import forward_ad


@torch.compile
def cube(side):
    return side * side * side


with forward_ad.dual_level():
    side = forward_ad.make_dual(torch.tensor([1.0, 2.0]), torch.ones(2))
    growth = forward_ad.unpack_dual(cube(side)).tangent
assert growth is not None, "the tangent was dropped"  # check
torch.testing.assert_close(growth, torch.tensor([3.0, 12.0]))  # check
