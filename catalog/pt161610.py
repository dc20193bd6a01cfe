# /// script
# [tool.compilewatch]
# title = "An attribute set on an instance of a namedtuple subclass is gone after the call"
# upstream = "pytorch/pytorch#161610"
# upstream_state = "closed"
# labels = ["area: dynamo", "high priority", "module: dynamo", "oncall: pt2", "triage review"]
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
from collections import namedtuple

import torch


class Span(namedtuple("Bounds", "low high")):
    pass


@torch.compile(backend="eager")
def measure(span):
    span.width = span.high - span.low
    return span


span = measure(Span(torch.zeros(2), torch.ones(2)))
assert hasattr(span, "width"), "the attribute was lost"  # check
