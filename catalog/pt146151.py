# /// script
# [tool.compilewatch]
# title = "flex_attention is traced with the query's head size when the values have another"
# upstream = "pytorch/pytorch#146151"
# upstream_state = "open"
# labels = ["area: dynamo", "area: higher-order"]
# devices = ["cuda"]
# reported_kind = "error"
# reported_error = "shape '[4, 256, 1024]' is invalid for input of size 524288"
# unverified = true
# ///
import torch
from torch.nn.attention.flex_attention import flex_attention

torch.manual_seed(0)


def attend_and_merge(queries, keys, values):
    batch, heads, length, width = values.shape
    return flex_attention(queries, keys, values).transpose(1, 2).reshape(batch, length, heads * width)


qkv = [torch.randn(4, 8, 256, width, device="cuda", dtype=torch.bfloat16) for width in (64, 64, 128)]
got = torch.compile(attend_and_merge)(*qkv)
assert got.shape == (4, 256, 1024)  # check
