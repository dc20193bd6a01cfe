# /// script
# [tool.compilewatch]
# title = "The remainder of a negated symbolic size is taken never to be positive, so the wrong branch runs"
# upstream = "pytorch/pytorch#169602"
# upstream_state = "open"
# labels = ["area: dynamic shapes", "module: dynamic shapes", "module: vllm", "oncall: pt2", "vllm-compile"]
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch


def mark_if_ragged(row):
    shortfall = -row.size(0) % 8
    if row.size(0) + shortfall <= row.size(0):
        return row + 1
    return row - 1


row = torch.zeros(13)
got = torch.compile(mark_if_ragged, backend="eager", dynamic=True)(row)
torch.testing.assert_close(got, mark_if_ragged(row))  # check
