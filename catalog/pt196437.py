# /// script
# [tool.compilewatch]
# title = "With dynamic shapes, a cache hit repeats the previous draw of a random.Random argument"
# upstream = "pytorch/pytorch#196437"
# upstream_state = "open"
# labels = ["area: dynamo", "area: dynamic shapes", "area: random", "bot-triaged", "module: correctness (silent)", "module: dynamic shapes", "module: dynamo", "oncall: pt2"]
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import random

import torch


def jitter(points, source):
    return points + source.randint(1, 100)


def sweep(function):
    source = random.Random(11)
    # The first three shapes each compile; the last reuses the third's graph.
    return [function(torch.zeros(shape), source) for shape in ((1,), (1, 5), (2, 2), (2, 3))]


got = sweep(torch.compile(jitter, backend="eager", dynamic=True))
torch.testing.assert_close(got, sweep(jitter))  # check
