# /// script
# [tool.compilewatch]
# title = "flex_attention's gradients are NaN with a block mask, a score_mod and a length that 128 does not divide"
# upstream = "pytorch/pytorch#153799"
# upstream_state = "open"
# labels = ["area: gradients", "area: higher-order", "area: inductor"]
# devices = ["cuda"]
# tied_to = "cuda"
# reported_version = "2.7.0"
# reported_kind = "wrong"
# reported_error = "gradient"
# workaround = "Pad the sequence to a multiple of 128."
# unverified = true
# ///
import torch
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

torch.manual_seed(0)


def add_distance(score, batch, head, row, column):
    return score + (row - column)


causal = create_block_mask(lambda b, h, row, column: column <= row, None, None, 1025, 1025, device="cuda")
qkv = [torch.randn(1, 1, 1025, 64, device="cuda", dtype=torch.bfloat16, requires_grad=True) for _ in range(3)]
torch.compile(flex_attention)(*qkv, score_mod=add_distance, block_mask=causal).mean().backward()
assert not any(each.grad.isnan().any() for each in qkv)  # check
