# /// script
# [tool.compilewatch]
# title = "Calling a contextmanager function that is not a generator trips an assertion in Dynamo"
# upstream = "pytorch/pytorch#156716"
# upstream_state = "open"
# labels = ["area: dynamo", "oncall: pt2"]
# reported_kind = "error"
# reported_error = "AssertionError at call_function"
# devices = ["cpu"]
# ///
from contextlib import contextmanager

import torch


def steps():
    yield


@contextmanager
def scope():
    return steps()


@torch.compile(backend="eager")
def negate(values):
    with scope():
        return -values


negate(torch.ones(2))
