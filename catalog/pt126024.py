# /// script
# [tool.compilewatch]
# title = "While one thread compiles, another thread's compiled call is mistaken for FX tracing and refused"
# upstream = "pytorch/pytorch#126024"
# upstream_state = "open"
# labels = ["area: distributed", "area: dynamo", "oncall: pt2"]
# reported_version = "2.4.0"
# reported_kind = "error"
# reported_error = "RuntimeError: Detected that you are using FX to symbolically trace"
# devices = ["cpu"]
# ///
import threading

import torch

finished = threading.Event()


@torch.compile(backend="eager")
def halve(values):
    return values / 2


@torch.compile(backend="aot_eager", dynamic=True)
def ripple(values):
    for _ in range(20):
        values = values.sin() + 1
    return values


def warm_up():
    try:
        ripple(torch.ones(3, 5))
    finally:
        finished.set()


request = torch.ones(4)
halve(request)
worker = threading.Thread(target=warm_up)
worker.start()
for _ in range(100):
    finished.wait(0.03)
    halve(request)
worker.join()
