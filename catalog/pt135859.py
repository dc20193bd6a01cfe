# /// script
# [tool.compilewatch]
# title = "bmm with an out= tensor fixes its dynamic sizes, so each new size is compiled again"
# upstream = "pytorch/pytorch#135859"
# upstream_state = "open"
# labels = ["area: dynamic shapes", "area: dynamo", "area: recompiles", "oncall: pt2"]
# max_graphs = 2
# devices = ["cpu"]
# ///
import torch


@torch.compile(backend="aot_eager")
def multiply_into(left, right, target):
    return torch.bmm(left, right, out=target)


for rows in (5, 6, 7, 8):
    multiply_into(torch.ones(2, rows, 3), torch.ones(2, 3, 4), torch.zeros(2, rows, 4))
