# /// script
# [tool.compilewatch]
# title = "A slice with a fixed end guards on which side of it a dynamic length lies, so export refuses the range"
# upstream = "pytorch/pytorch#161705"
# upstream_state = "open"
# labels = ["area: dynamic shapes", "area: export", "oncall: pt2"]
# reported_kind = "error"
# reported_error = "UserError: Constraints violated! For more information, run with TORCH_LOGS"
# devices = ["cpu"]
# ///
import torch


class FirstEight(torch.nn.Module):
    def forward(self, lines):
        return lines[:8] * 2


count = torch.export.Dim("count", max=20)
program = torch.export.export(FirstEight(), (torch.ones(4, 2),), dynamic_shapes=({0: count},), strict=False)
program.module()(torch.ones(11, 2))
