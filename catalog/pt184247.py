# /// script
# [tool.compilewatch]
# title = "A transpose is lost when it is fused into a user's Triton kernel as an epilogue"
# upstream = "pytorch/pytorch#184247"
# upstream_state = "closed"
# labels = ["area: inductor", "bot-triaged", "module: correctness (silent)", "module: inductor", "module: user triton", "oncall: pt2"]
# devices = ["cuda"]
# tied_to = "cuda"
# reported_kind = "wrong"
# reported_error = "value"
# unverified = true
# ///
import torch
import torch._inductor.config
import triton
import triton.language as tl

torch._inductor.config.epilogue_fusion_user_defined_triton_kernel = True


@triton.jit
def subtract(left, right, result, count, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = index < count
    difference = tl.load(left + index, mask=inside) - tl.load(right + index, mask=inside)
    tl.store(result + index, difference, mask=inside)


def flipped_difference(left, right):
    result = torch.empty_like(left)
    subtract[(1,)](left, right, result, left.numel(), BLOCK=1024)
    return result.T.contiguous()


torch.manual_seed(0)
left, right = torch.randn(2, 32, 32, device="cuda")
got = torch.compile(flipped_difference)(left, right)
torch.testing.assert_close(got, (left - right).T)  # check
