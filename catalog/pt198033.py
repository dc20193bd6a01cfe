# /// script
# [tool.compilewatch]
# title = "An in-place foreach operation overwrites rows that its other operand has yet to read"
# upstream = "pytorch/pytorch#198033"
# upstream_state = "open"
# labels = ["area: inductor", "bot-triaged", "high priority", "module: correctness (silent)", "module: inductor", "module: mta"]
# reported_version = "2.14.0"
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch


def symmetrise(tables):
    torch._foreach_mul_(tables, [table.flip(0) for table in tables])


table = torch.arange(1.0, 13.0).view(4, 3).clone()
want = table * table.flip(0)  # check
torch.compile(symmetrise)([table])
torch.testing.assert_close(table, want)  # check
