# /// script
# [tool.compilewatch]
# title = "Forward-mode differentiation of ldexp segfaults under the aot_eager backend"
# upstream = "pytorch/pytorch#197086"
# upstream_state = "open"
# labels = ["area: gradients", "bot-triaged", "module: aotdispatch", "module: crash", "module: forward ad", "module: pt2-dispatcher"]
# reported_version = "2.14.0"
# reported_kind = "crash"
# reported_error = "SIGSEGV"
# devices = ["cpu"]
# ///
import torch
from torch.func import jvp

torch.manual_seed(0)
exponents = torch.randint(-3, 3, (3, 4)).to(torch.float32)


def shift(mantissas):
    return torch.ldexp(mantissas, exponents)


def shift_with_tangent(point, direction):
    return jvp(shift, (point,), (direction,))


point = torch.randn(3, 4)
direction = torch.randn(3, 4)
want = shift_with_tangent(point, direction)  # check
got = torch.compile(shift_with_tangent, backend="aot_eager")(point, direction)
torch.testing.assert_close(got, want)  # check
