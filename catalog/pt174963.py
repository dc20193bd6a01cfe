# /// script
# [tool.compilewatch]
# title = "as_strided after roll reads different elements when the input is channels_last"
# upstream = "pytorch/pytorch#174963"
# upstream_state = "open"
# labels = ["area: inductor", "module: inductor", "oncall: pt2", "topic: fuzzer", "triaged"]
# reported_version = "2.11.0.dev20260209"
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch

torch.manual_seed(0)


def rolled_windows(grid):
    return grid.roll(-1, 0).as_strided(size=(5, 10), stride=(4, 1), storage_offset=0)


grid = torch.arange(100).view(2, 5, 2, 5).contiguous(memory_format=torch.channels_last)
want = rolled_windows(grid)  # check
got = torch.compile(rolled_windows)(grid)
assert torch.equal(got, want), f"{int((got != want).sum())} elements differ"  # check
