# /// script
# [tool.compilewatch]
# title = "A returned view of an input that aliases a mutated input is rebuilt at the wrong offset"
# upstream = "pytorch/pytorch#198095"
# upstream_state = "open"
# labels = ["area: inductor", "bot-triaged", "module: aotdispatch", "module: correctness (silent)", "module: pt2-dispatcher", "oncall: pt2"]
# reported_version = "2.14.0"
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch


def negate_then_peek(grid, lower_rows):
    grid.neg_()
    return lower_rows[0]


def call(function):
    grid = torch.arange(15.0).reshape(5, 3).clone()
    return function(grid, grid[2:])


got = call(torch.compile(negate_then_peek, backend="aot_eager"))
torch.testing.assert_close(got, call(negate_then_peek))  # check
