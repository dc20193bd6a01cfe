# /// script
# [tool.compilewatch]
# title = "OrderedDict.move_to_end on an argument is not replayed, so the caller sees the old order"
# upstream = "pytorch/pytorch#198189"
# upstream_state = "open"
# labels = ["area: dynamo", "bot-triaged", "low priority", "module: correctness (silent)", "module: dynamo", "oncall: pt2"]
# reported_version = "2.14.0"
# reported_kind = "wrong"
# workaround = "Write `d[key] = d.pop(key)` instead."
# devices = ["cpu"]
# ///
from collections import OrderedDict

import torch


@torch.compile(backend="eager")
def use(recent, name, value):
    recent.move_to_end(name)
    return value * 2


@torch.compile(backend="eager")
def add_oldest(recent, value):
    return value + next(iter(recent.values()))


recent = OrderedDict(red=1, green=20, blue=300)
got = add_oldest(recent, use(recent, "red", torch.zeros(2)))
torch.testing.assert_close(got, torch.full((2,), 20.0))  # check
