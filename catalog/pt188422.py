# /// script
# dependencies = ["transformers==5.12.1"]
#
# [tool.compilewatch]
# title = "SegFormer with dynamic shapes fails to lower, as Inductor derives an empty range for an index"
# upstream = "pytorch/pytorch#188422"
# upstream_state = "closed"
# labels = ["area: dynamic shapes", "area: inductor", "area: models", "module: dynamic shapes", "module: inductor", "module: sdpa", "oncall: pt2"]
# reported_version = "2.13.0"
# reported_kind = "error"
# reported_error = "ValueRangeError: Invalid ranges"
# devices = ["cpu"]
# ///
import torch
from transformers import SegformerConfig, SegformerModel

torch.manual_seed(0)
config = SegformerConfig(
    num_encoder_blocks=2,
    depths=[1, 1],
    sr_ratios=[8, 4],
    hidden_sizes=[8, 8],
    patch_sizes=[7, 3],
    strides=[4, 2],
    num_attention_heads=[1, 1],
    mlp_ratios=[2, 2],
    attn_implementation="sdpa",
)
with torch.no_grad():
    torch.compile(SegformerModel(config).eval(), dynamic=True)(torch.rand(2, 3, 64, 64))
