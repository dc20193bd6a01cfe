# /// script
# [tool.compilewatch]
# title = "The tuple keys of a returned dict become lists when the program is saved, so the loaded one cannot run"
# upstream = "pytorch/pytorch#188648"
# upstream_state = "open"
# labels = ["area: export", "bot-triaged", "module: pytree", "module: serialization"]
# reported_kind = "error"
# reported_error = "TypeError: unhashable type"
# devices = ["cpu"]
# ///
import io

import torch


class Corners(torch.nn.Module):
    def forward(self, grid):
        return {(0, 0): grid[0, 0] * 2, (1, 2): grid[1, 2] * 2}


grid = torch.arange(6.0).reshape(2, 3)
archive = io.BytesIO()
torch.export.save(torch.export.export(Corners(), (grid,)), archive)
archive.seek(0)
torch.export.load(archive).module()(grid)
