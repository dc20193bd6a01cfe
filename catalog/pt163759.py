# /// script
# [tool.compilewatch]
# title = "torch.combinations cannot be traced when the length of its input is symbolic"
# upstream = "pytorch/pytorch#163759"
# upstream_state = "open"
# labels = ["area: dynamic shapes", "oncall: pt2"]
# reported_kind = "error"
# reported_error = "Cannot call numel() on tensor with symbolic sizes/strides"
# devices = ["cpu"]
# ///
import torch


def pairings(players):
    return torch.combinations(players, 2)


players = torch.arange(5.0)
got = torch.compile(pairings, backend="aot_eager", dynamic=True)(players)
torch.testing.assert_close(got, pairings(players))  # check
