# /// script
# [tool.compilewatch]
# title = "flex_attention on a CPU fails to lower when query and key are halves of one projection"
# upstream = "pytorch/pytorch#157612"
# upstream_state = "open"
# labels = ["area: higher-order", "area: inductor", "oncall: pt2"]
# reported_kind = "error"
# reported_error = "NotImplementedError: Unsupported for now if query, key, value are the same buffer"
# devices = ["cpu"]
# tied_to = "cpu"
# ///
import torch
from torch.nn.attention.flex_attention import flex_attention


def attend(tokens, projection, values):
    queries, keys = (tokens @ projection).chunk(2, dim=-1)
    return flex_attention(queries, keys, values)


torch.manual_seed(0)
args = torch.randn(1, 2, 32, 4), torch.randn(4, 32) / 4, torch.randn(1, 2, 32, 16)
got = torch.compile(attend)(*args)
torch.testing.assert_close(got, attend(*args), rtol=1e-4, atol=1e-4)  # check
