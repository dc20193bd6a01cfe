# /// script
# [tool.compilewatch]
# title = "An AOTInductor package returns a tensor where the module returns a Python int"
# upstream = "pytorch/pytorch#139797"
# upstream_state = "closed"
# labels = ["area: export", "area: inductor", "module: aotinductor", "oncall: export", "oncall: pt2"]
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch


class WithRank(torch.nn.Module):
    def forward(self, grid):
        return grid + 1, grid.dim()


grid = torch.ones(2, 3)
package = torch._inductor.aoti_compile_and_package(torch.export.export(WithRank(), (grid,)))
_, rank = torch._inductor.aoti_load_package(package)(grid)
assert isinstance(rank, int), type(rank)  # check
