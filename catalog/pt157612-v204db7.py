# /// script
# [tool.compilewatch]
# title = "With dynamic shapes, flex_attention on the halves of one projection gives C++ that does not compile"
# parent = "pt157612"
# labels = ["area: dynamic shapes", "area: higher-order", "area: inductor"]
# reported_version = "2.16.0"
# reported_kind = "error"
# reported_error = "CppCompileError"
# devices = ["cpu"]
# tied_to = "cpu"
# ///
import torch
from torch.nn.attention.flex_attention import flex_attention


def attend(tokens, projection, values):
    queries, keys = (tokens @ projection).chunk(2, dim=-1)
    return flex_attention(queries, keys, values)


torch.manual_seed(0)
args = (torch.randn(1, 2, 32, 4), torch.randn(4, 32) / 4, torch.randn(1, 2, 32, 16))
got = torch.compile(attend, dynamic=True)(*args)
torch.testing.assert_close(got, attend(*args), rtol=1e-4, atol=1e-4)  # check
