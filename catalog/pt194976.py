# /// script
# [tool.compilewatch]
# title = "A clamp bound from a float argument that has become dynamic keeps an earlier call's value"
# upstream = "pytorch/pytorch#194976"
# upstream_state = "closed"
# labels = ["area: dynamic shapes", "area: gradients", "area: inductor", "bot-triaged", "module: dynamic shapes", "module: inductor", "oncall: pt2", "triage review"]
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch


def clipped_product(left, right, bound):
    return left.clamp(max=bound) * right.clamp(min=-bound, max=bound)


left = torch.linspace(-9, 9, 8, requires_grad=True)
right = torch.linspace(8, -8, 8, requires_grad=True)
fast = torch.compile(clipped_product)
for bound in (1.5, 2.5, 4.5):
    got = fast(left, right, bound)
    got.sum().backward()
    torch.testing.assert_close(got, clipped_product(left, right, bound))  # check
