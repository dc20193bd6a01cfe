# /// script
# [tool.compilewatch]
# title = "With dynamic shapes, a tuple of strides is refused as a constexpr argument of a Triton kernel"
# upstream = "pytorch/pytorch#193257"
# upstream_state = "open"
# labels = ["area: dynamic shapes", "area: dynamo", "bot-triaged", "enhancement", "has workaround", "module: dynamo", "module: user triton"]
# devices = ["cuda"]
# tied_to = "cuda"
# reported_kind = "error"
# reported_error = "Unexpected argument type for a Triton kernel: TupleVariable(length=2)"
# workaround = "Pass each stride as an argument of its own, or launch the kernel inside a custom op."
# ///
import torch
import triton
import triton.language as tl


@triton.jit
def pack_rows(source, packed, WIDTH: tl.constexpr, STEPS: tl.constexpr):
    row, column = tl.program_id(0), tl.arange(0, WIDTH)
    tl.store(packed + row * WIDTH + column, tl.load(source + row * STEPS[0] + column * STEPS[1]))


def pack(table):
    packed = table.new_empty(table.shape)
    pack_rows[(table.shape[0],)](table, packed, WIDTH=8, STEPS=table.stride())
    return packed


table = torch.arange(48.0, device="cuda").reshape(8, 6).T
got = torch.compile(pack, fullgraph=True, dynamic=True)(table)
torch.testing.assert_close(got, table)  # check
