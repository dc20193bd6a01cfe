# /// script
# [tool.compilewatch]
# title = "Converting a divisibility test of a symbolic size to float breaks the value-range analysis"
# upstream = "pytorch/pytorch#197810"
# upstream_state = "open"
# labels = ["area: dynamic shapes", "area: inductor", "bot-triaged", "module: dynamic shapes", "module: inductor", "oncall: pt2", "release triage"]
# reported_kind = "error"
# reported_error = "AssertionError: ToFloat(False)"
# devices = ["cpu"]
# ///
import torch


def bonus_for_full_rows(scores):
    full = scores.size(1) % 3 == 0
    return scores + float(full)


scores = torch.ones(2, 9)
got = torch.compile(bonus_for_full_rows, dynamic=True, fullgraph=True)(scores)
torch.testing.assert_close(got, bonus_for_full_rows(scores))  # check
