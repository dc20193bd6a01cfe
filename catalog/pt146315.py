# /// script
# [tool.compilewatch]
# title = "Export refuses a named dynamic width once every second column is taken from it"
# upstream = "pytorch/pytorch#146315"
# upstream_state = "open"
# labels = ["area: dynamic shapes", "area: export"]
# reported_version = "2.7.0"
# reported_kind = "error"
# reported_error = "UserError: Constraints violated! For more information, run with TORCH_LOGS"
# devices = ["cpu"]
# ///
import torch
from torch.export import Dim


class Join(torch.nn.Module):
    def forward(self, left, right, wide):
        return wide[:, ::2] * torch.cat([left, right], 1)


args = (torch.ones(3, 2), torch.ones(3, 4), torch.ones(3, 12))
Join()(*args)
rows = Dim("rows")
torch.export.export(Join(), args, dynamic_shapes=[{0: rows, 1: Dim(n)} for n in ("l", "r", "w")])
