# /// script
# [tool.compilewatch]
# title = "The C++ for a half-precision forward-mode Jacobian declares one accumulator twice and does not compile"
# upstream = "pytorch/pytorch#194706"
# upstream_state = "open"
# labels = ["area: gradients", "area: inductor", "bot-triaged", "oncall: cpu inductor"]
# reported_kind = "error"
# reported_error = "CppCompileError: conflicting declaration 'auto"
# devices = ["cpu"]
# tied_to = "cpu"
# ///
import torch


def chained(grid):
    by_product = grid.prod() + grid
    left = torch.mm(by_product, grid.sum() + grid)
    return torch.mm(left, grid.sum() + grid).sum()


grid = torch.linspace(0.2, 0.6, 9).view(3, 3).half()
torch.compile(torch.func.jacfwd(chained))(grid)
