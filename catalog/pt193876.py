# /// script
# [tool.compilewatch]
# title = "The rewrite of cumsum over a constant fails once a recompile makes the fill value symbolic"
# upstream = "pytorch/pytorch#193876"
# upstream_state = "closed"
# labels = ["area: inductor", "area: dynamic shapes", "bot-triaged", "module: inductor", "oncall: pt2", "triaged"]
# reported_version = "2.13.0"
# reported_kind = "error"
# reported_error = "TypeError: unsupported operand type(s) for *: 'FakeTensor' and 'Node'"
# devices = ["cpu"]
# ///
import torch


def staircase(step):
    def area():
        return torch.cumsum(torch.full((3,), step, dtype=torch.int64), dim=0).sum()

    return area


for step in (4, 7):
    got = torch.compile(staircase(step))()
    torch.testing.assert_close(got, staircase(step)())  # check
