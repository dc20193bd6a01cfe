# /// script
# [tool.compilewatch]
# title = "An IndexError from a tensor operation bypasses the compiled function's own except clause"
# upstream = "pytorch/pytorch#198192"
# upstream_state = "open"
# labels = ["area: dynamo", "bot-triaged", "module: dynamo", "oncall: pt2", "release triage", "triaged"]
# reported_version = "2.14.0"
# reported_kind = "error"
# devices = ["cpu"]
# ///
import torch


def row_or_zeros(table):
    try:
        return table.select(0, 7)
    except IndexError:
        return torch.zeros(2)


table = torch.ones(3, 2)
got = torch.compile(row_or_zeros, backend="eager")(table)
torch.testing.assert_close(got, row_or_zeros(table))  # check
