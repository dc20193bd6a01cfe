# /// script
# [tool.compilewatch]
# title = "An IntEnum member used as a column index makes Dynamo emit invalid Python"
# upstream = "pytorch/pytorch#123550"
# upstream_state = "open"
# labels = ["area: dynamo"]
# reported_version = "2.2.2"
# reported_kind = "error"
# reported_error = "invalid syntax (<eval_with_key>.46, line 6)"
# workaround = "Index with a plain integer constant instead of the IntEnum member."
# devices = ["cpu"]
# ///
import enum

import torch

torch.manual_seed(0)


class Column(enum.IntEnum):
    PRICE = 0


def prices(records):
    return records[:, Column.PRICE]


records = torch.rand(1, 15)
got = torch.compile(prices)(records)
assert torch.equal(got, prices(records))  # check
