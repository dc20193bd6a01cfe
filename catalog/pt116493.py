# /// script
# [tool.compilewatch]
# title = "torch.diff fails to trace once a second input size makes a dimension symbolic"
# upstream = "pytorch/pytorch#116493"
# upstream_state = "closed"
# labels = ["area: dynamo", "area: dynamic shapes", "module: dynamic shapes", "module: dynamo", "needs reproduction", "oncall: pt2", "triaged"]
# reported_version = "2.1.2"
# reported_kind = "error"
# reported_error = "Cannot call sizes() on tensor with symbolic sizes/strides"
# devices = ["cpu"]
# ///
import torch

torch.manual_seed(0)


@torch.compile
def net_change(series):
    steps = torch.diff(series, dim=-1)
    return steps.sum(-1)


for rows in (3, 5):
    series = torch.randn(rows, 4)
    got = net_change(series)
    torch.testing.assert_close(got, series.diff(dim=-1).sum(-1))  # check
