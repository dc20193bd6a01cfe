# /// script
# [tool.compilewatch]
# title = "A shallow copy of an input with copy.copy corrupts the fake tensor in non-strict export"
# upstream = "pytorch/pytorch#171977"
# upstream_state = "open"
# labels = ["area: export", "oncall: export", "oncall: pt2"]
# reported_kind = "error"
# reported_error = "AssertionError at __new__"
# devices = ["cpu"]
# ///
import copy

import torch


class Echo(torch.nn.Module):
    def forward(self, signal):
        return copy.copy(signal) * 0.5 + signal


torch.export.export(Echo(), (torch.arange(3.0),), strict=False)
