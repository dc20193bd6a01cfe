# /// script
# [tool.compilewatch]
# title = "flex_attention fails to lower a single query when six query heads share a key head"
# upstream = "pytorch/pytorch#151359"
# upstream_state = "open"
# labels = ["area: higher-order", "area: inductor", "bug", "module: flex attention", "module: higher order operators", "oncall: pt2", "triaged"]
# devices = ["cuda"]
# reported_kind = "error"
# reported_error = "ValueError: Number of shared query heads sharing the same KV head must be power of 2"
# unverified = true
# ///
import torch
from torch.nn.attention.flex_attention import flex_attention

torch.manual_seed(0)


def decode(token, keys, values):
    return flex_attention(token, keys, values, enable_gqa=True)


token = torch.randn(1, 12, 1, 16, device="cuda")
keys, values = (torch.randn(1, 2, 4096, 16, device="cuda") for _ in range(2))
got = torch.compile(decode, fullgraph=True)(token, keys, values)
torch.testing.assert_close(got, decode(token, keys, values), rtol=1e-3, atol=1e-3)  # check
