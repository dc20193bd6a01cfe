# /// script
# [tool.compilewatch]
# title = "A functools.partial made while tracing cannot be used as a dict key"
# upstream = "pytorch/pytorch#169010"
# upstream_state = "open"
# labels = ["area: dynamo", "area: recompiles", "module: dynamo", "oncall: pt2"]
# reported_kind = "error"
# reported_error = "Unsupported: Observed exception (Dynamo found no exception handler)"
# devices = ["cpu"]
# ///
import functools

import torch


def leak(values, slope):
    return values * slope


@torch.compile(backend="eager", fullgraph=True)
def blend(values):
    gentle = functools.partial(leak, slope=0.1)
    shares = {}
    shares[gentle] = 3
    return gentle(values) * shares[gentle]


blend(torch.ones(2))
