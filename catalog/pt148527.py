# /// script
# [tool.compilewatch]
# title = "flex_attention fails to compile for a short query when each head has a block mask of its own"
# upstream = "pytorch/pytorch#148527"
# upstream_state = "open"
# labels = ["area: higher-order", "area: inductor"]
# devices = ["cuda"]
# reported_kind = "error"
# workaround = "Pass kernel_options={\"FORCE_USE_FLEX_ATTENTION\": True}."
# unverified = true
# ///
import torch
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

torch.manual_seed(0)
enabled = torch.arange(32, device="cuda") > 0


def causal_where_enabled(batch, head, row, column):
    return enabled[head] & (column <= row)


mask = create_block_mask(causal_where_enabled, 1, 32, 8, 8, device="cuda")
qkv = [torch.randn(1, 32, 8, 128, device="cuda", dtype=torch.bfloat16) for _ in range(3)]
got = torch.compile(flex_attention, dynamic=False)(*qkv, block_mask=mask)
torch.testing.assert_close(got, flex_attention(*qkv, block_mask=mask), rtol=3e-2, atol=3e-2)  # check
