# /// script
# [tool.compilewatch]
# title = "The name of a Triton kernel that starts with two underscores is mangled in the generated class"
# upstream = "pytorch/pytorch#170398"
# upstream_state = "open"
# labels = ["area: inductor", "actionable", "good first issue", "module: inductor", "module: user triton", "oncall: pt2"]
# devices = ["cuda"]
# tied_to = "cuda"
# reported_version = "2.9.1"
# reported_kind = "error"
# reported_error = "NameError: name '_Runner__mm_kernel_0' is not defined"
# ///
import torch
import triton
import triton.language as tl


@triton.jit
def __mm_kernel(column, row, product, SIZE: tl.constexpr):
    index = tl.arange(0, SIZE)
    outer = tl.load(column + index)[:, None] * tl.load(row + index)[None, :]
    tl.store(product + index[:, None] * SIZE + index[None, :], outer)


def multiply(column, row):
    product = column.new_empty(16, 16)
    __mm_kernel[(1,)](column, row, product, SIZE=16)
    return product


torch.manual_seed(0)
column, row = torch.randn(16, 1, device="cuda"), torch.randn(1, 16, device="cuda")
got = torch.compile(multiply)(column, row)
torch.testing.assert_close(got, column * row)  # check
