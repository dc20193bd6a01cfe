# /// script
# [tool.compilewatch]
# title = "Reversing the result of repeat_interleave with dynamic shapes reads from a negative index"
# upstream = "pytorch/pytorch#187027"
# upstream_state = "closed"
# labels = ["area: dynamic shapes", "area: inductor", "bot-triaged", "high priority", "module: correctness (silent)", "module: dynamic shapes", "module: inductor"]
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch


def stretch_backwards(grid):
    samples = (grid * 3).flatten()
    return samples.repeat_interleave(2).flip(0)


grid = torch.arange(1.0, 37.0).reshape(6, 6)
got = torch.compile(stretch_backwards, dynamic=True)(grid)
torch.testing.assert_close(got, stretch_backwards(grid))  # check
