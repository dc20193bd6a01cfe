# /// script
# [tool.compilewatch]
# title = "A memoised function runs its body on every call, so its side effects repeat"
# upstream = "pytorch/pytorch#146598"
# upstream_state = "closed"
# labels = ["actionable", "area: dynamo", "dynamo-triage-jan2025", "high priority", "module: correctness (silent)", "module: dynamo"]
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
from functools import lru_cache

import torch

loads = []


@lru_cache(maxsize=None)
def load_scale(name):
    loads.append(name)
    return len(name)


@torch.compile(backend="eager")
def rescale(values):
    return values * load_scale("metres") + load_scale("metres")


rescale(torch.ones(2))
assert loads == ["metres"], f"loaded {len(loads)} times"  # check
