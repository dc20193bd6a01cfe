# /// script
# [tool.compilewatch]
# title = "A Triton kernel that is given a slice as its output cannot reach the rest of the slice's storage"
# upstream = "pytorch/pytorch#192510"
# upstream_state = "open"
# labels = ["area: inductor", "bot-triaged", "module: correctness (silent)", "module: crash", "module: functionalization", "module: pt2-dispatcher"]
# devices = ["cuda"]
# tied_to = "cuda"
# reported_kind = "wrong"
# reported_error = "value"
# ///
import torch
import triton
import triton.language as tl


@triton.jit
def count_up(target, BLOCK: tl.constexpr):
    index = tl.arange(0, BLOCK)
    tl.store(target + index, index + 1.0)


def fill_padded(like):
    # The storage is padded to a whole block, so that the kernel needs no mask.
    padded = like.new_zeros(1024)
    count_up[(1,)](padded[:256], BLOCK=1024)
    return padded


got = torch.compile(fill_padded)(torch.ones(1, device="cuda"))
torch.testing.assert_close(got, torch.arange(1.0, 1025.0, device="cuda"))  # check
