# /// script
# [tool.compilewatch]
# title = "Adding a tensor's own mirror image after an indexed write reads rows already overwritten"
# upstream = "pytorch/pytorch#198270"
# upstream_state = "open"
# labels = ["area: inductor", "bot-triaged", "high priority", "module: correctness (silent)", "module: inductor", "module: pt2-dispatcher"]
# reported_version = "2.15.0.dev20260921"
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch


def symmetrise(grid):
    grid[torch.arange(grid.shape[0])] = grid * 3.0
    return grid.add_(torch.flip(grid, [0]))


grid = torch.arange(48.0).view(6, 8)
got = torch.compile(symmetrise)(grid.clone())
torch.testing.assert_close(got, symmetrise(grid.clone()))  # check
