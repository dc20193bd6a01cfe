# /// script
# [tool.compilewatch]
# title = "Compile time grows exponentially with the depth of a chain in which each step reads both earlier values"
# upstream = "pytorch/pytorch#148073"
# upstream_state = "open"
# labels = ["area: gradients", "area: inductor", "area: resources", "oncall: pt2"]
# max_compile_ratio = 6
# devices = ["cpu"]
# tied_to = "cpu"
# ///
import torch


def braid(p, q):
    for _ in range(8):
        p, q = p + q, p * q
    return p + q


p, q = (torch.zeros((), requires_grad=True) for _ in range(2))
torch.compile(braid)(p, q).backward()
