# /// script
# [tool.compilewatch]
# title = "random.shuffle is evaluated once while tracing, so every call gets the same order"
# upstream = "pytorch/pytorch#197085"
# upstream_state = "open"
# labels = ["area: dynamo", "area: random", "bot-triaged", "dynamo-triaged", "module: correctness (silent)", "module: dynamo", "oncall: pt2"]
# reported_version = "2.14.0"
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import random

import torch


def scramble(rows):
    order = list(range(8))
    random.shuffle(order)
    return rows[order]


def three_draws(function):
    random.seed(7)
    return [function(torch.arange(8.0)) for _ in range(3)]


got = three_draws(torch.compile(scramble, backend="eager"))
torch.testing.assert_close(got, three_draws(scramble))  # check
