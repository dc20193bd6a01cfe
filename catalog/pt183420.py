# /// script
# [tool.compilewatch]
# title = "A backslash in a Triton kernel's source is not escaped, so the generated module does not parse"
# upstream = "pytorch/pytorch#183420"
# upstream_state = "closed"
# labels = ["area: inductor", "oncall: pt2"]
# devices = ["cuda"]
# tied_to = "cuda"
# reported_kind = "error"
# reported_error = "RuntimeError: SyntaxError: unterminated string literal"
# ///
import torch
import triton
import triton.language as tl


@triton.jit
def negate(source, target, SIZE: tl.constexpr, NOTE: tl.constexpr = "first line\nsecond line"):
    index = tl.arange(0, SIZE)
    tl.store(target + index, -tl.load(source + index))


def negated(values):
    target = torch.empty_like(values)
    negate[(1,)](values, target, SIZE=16)
    return target


values = torch.arange(16.0, device="cuda")
got = torch.compile(negated)(values)
torch.testing.assert_close(got, -values)  # check
