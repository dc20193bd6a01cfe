# /// script
# [tool.compilewatch]
# title = "Recompiling for a second shape fails when the inputs live on the meta device"
# upstream = "pytorch/pytorch#144607"
# upstream_state = "closed"
# labels = ["area: inductor", "area: dynamic shapes", "actionable", "good first issue", "module: dynamic shapes", "module: inductor", "oncall: pt2"]
# reported_kind = "error"
# devices = ["cpu"]
# tied_to = "cpu"
# ///
import torch

torch.manual_seed(0)


@torch.compile
def doubled(block):
    return block * 2


for shape in [(1, 16, 128, 128), (1, 32, 64, 64)]:
    got = doubled(torch.empty(shape, device="meta"))
    assert got.shape == shape and got.is_meta  # check
