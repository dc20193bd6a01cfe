# /// script
# [tool.compilewatch]
# title = "Tracing fails when another thread changes an OrderedDict argument, though only one fixed key is read"
# upstream = "pytorch/pytorch#196208"
# upstream_state = "open"
# labels = ["area: distributed", "area: dynamo", "bot-triaged", "module: dynamo", "oncall: pt2"]
# reported_kind = "error"
# reported_error = "RuntimeError: OrderedDict mutated during iteration"
# devices = ["cpu"]
# ///
import sys
import threading
from collections import OrderedDict

import torch

sys.setswitchinterval(1e-4)
finished = threading.Event()


def churn(cache):
    while not finished.is_set():
        cache.move_to_end(0)
        cache.move_to_end(1)


def amplify(cache, signal):
    return signal * cache["gain"]


def serve():
    cache = OrderedDict.fromkeys(range(5000), 0)
    cache["gain"] = 4
    worker = threading.Thread(target=churn, args=(cache,))
    fast = torch.compile(lambda signal: amplify(cache, signal), backend="eager")
    worker.start()
    try:
        return fast(torch.ones(3))
    finally:
        finished.set()
        worker.join()


torch.testing.assert_close(serve(), torch.full((3,), 4.0))  # check
