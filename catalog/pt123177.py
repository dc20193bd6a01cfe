# /// script
# [tool.compilewatch]
# title = "A function that uses CUDA graphs fails an assertion when it is called from other threads"
# upstream = "pytorch/pytorch#123177"
# upstream_state = "open"
# labels = ["area: distributed", "area: inductor", "module: inductor", "module: multithreading", "oncall: pt2", "triaged"]
# devices = ["cuda"]
# reported_kind = "error"
# reported_error = "AssertionError at get_obj"
# unverified = true
# ///
from concurrent.futures import ThreadPoolExecutor

import torch


@torch.compile(mode="max-autotune")
def wave(phase, shift):
    return phase.sin() + shift.cos()


def serve():
    phase = torch.arange(6.0, device="cuda").reshape(2, 3)
    wave(phase, phase / 2)


# The trees of graphs are kept per thread, and are set up only for the thread that imports their module.
with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
    first.submit(serve).result()
    second.submit(serve).result()
