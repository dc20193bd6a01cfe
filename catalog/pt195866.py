# /// script
# [tool.compilewatch]
# title = "A compiled function that uses cond keeps its input alive until the garbage collector runs"
# upstream = "pytorch/pytorch#195866"
# upstream_state = "closed"
# labels = ["area: dynamo", "area: higher-order", "area: resources", "bot-triaged", "module: flex attention", "module: higher order operators", "module: memory usage", "module: pt2-dispatcher"]
# reported_version = "2.13.0"
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import weakref

import torch


def choose(flag, t):
    return torch.cond(flag, lambda: t * 2, lambda: t * 3)


t = torch.ones(8)
watch = weakref.ref(t)
torch.compile(choose, backend="eager")(torch.tensor(False), t)
del t
assert watch() is None  # check
