# /// script
# [tool.compilewatch]
# title = "A tensor deleted after a graph break stays alive until the compiled function returns"
# upstream = "pytorch/pytorch#153701"
# upstream_state = "closed"
# labels = ["area: dynamo", "area: resources", "dynamo-triage-jan2025", "module: dynamo", "oncall: pt2"]
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import weakref

import torch

watched = []


@torch._dynamo.disable
def watch(tensor):
    watched.append(weakref.ref(tensor))


@torch._dynamo.disable
def count_alive():
    return sum(ref() is not None for ref in watched)


def pipeline(values):
    scratch = values * 3
    watch(scratch)
    total = scratch.sum()
    del scratch
    return total, count_alive()


total, alive = torch.compile(pipeline, backend="eager")(torch.ones(5))
assert alive == 0  # check
