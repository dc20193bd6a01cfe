# /// script
# [tool.compilewatch]
# title = "round with negative digits leaves a symbolic size unrounded"
# upstream = "pytorch/pytorch#198064"
# upstream_state = "open"
# labels = ["area: dynamic shapes", "area: dynamo", "bot-triaged", "module: correctness (silent)", "module: dynamic shapes", "oncall: pt2"]
# reported_version = "2.14.0"
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch


def fill_to_nearest_ten(tokens):
    return tokens + round(tokens.size(0), -1)


tokens = torch.zeros(27)
got = torch.compile(fill_to_nearest_ten, backend="eager", dynamic=True)(tokens)
torch.testing.assert_close(got, torch.full((27,), 30.0))  # check
