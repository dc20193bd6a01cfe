# /// script
# [tool.compilewatch]
# title = "Non-strict export fails on a forward that calls numpy() on its input"
# upstream = "pytorch/pytorch#148779"
# upstream_state = "open"
# labels = ["area: export"]
# reported_kind = "error"
# reported_error = "RuntimeError: .numpy() is not supported for tensor subclasses"
# devices = ["cpu"]
# ///
import torch


class Share(torch.nn.Module):
    def forward(self, votes):
        return votes / votes.numpy().sum()


torch.export.export(Share(), (torch.tensor([1.0, 3.0, 4.0]),), strict=False)
