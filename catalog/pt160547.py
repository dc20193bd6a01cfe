# /// script
# [tool.compilewatch]
# title = "Non-strict export fails when the tuple of example arguments is a named tuple"
# upstream = "pytorch/pytorch#160547"
# upstream_state = "open"
# labels = ["area: export", "oncall: export"]
# reported_kind = "error"
# reported_error = "KeyError: GetAttrKey(name='width')"
# devices = ["cpu"]
# ///
from typing import NamedTuple

import torch


class Box(NamedTuple):
    width: torch.Tensor
    height: torch.Tensor


class Area(torch.nn.Module):
    def forward(self, width, height):
        return width * height


torch.export.export(Area(), Box(torch.full((2,), 3.0), torch.full((2,), 5.0)), strict=False)
