# /// script
# [tool.compilewatch]
# title = "A NamedTuple that is a constexpr argument of a Triton kernel is not defined in the generated code"
# upstream = "pytorch/pytorch#192288"
# upstream_state = "open"
# labels = ["area: inductor", "bot-triaged", "module: inductor", "module: user triton", "oncall: pt2", "triaged"]
# devices = ["cuda"]
# tied_to = "cuda"
# reported_kind = "error"
# reported_error = "NameError"
# ///
from typing import NamedTuple

import torch
import triton
import triton.language as tl


class Window(NamedTuple):
    start: int
    step: int


@triton.jit
def take_window(source, taken, WINDOW: tl.constexpr, COUNT: tl.constexpr):
    index = tl.arange(0, COUNT)
    tl.store(taken + index, tl.load(source + WINDOW.start + index * WINDOW.step))


def sample(signal):
    taken = signal.new_empty(8)
    take_window[(1,)](signal, taken, WINDOW=Window(start=2, step=3), COUNT=8)
    return taken


signal = torch.arange(24.0, device="cuda")
got = torch.compile(sample, fullgraph=True)(signal)
torch.testing.assert_close(got, signal[2::3])  # check
