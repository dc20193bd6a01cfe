# /// script
# [tool.compilewatch]
# title = "A dimension declared to start at 1 is specialised, and then refused, when the example has size 1"
# upstream = "pytorch/pytorch#176349"
# upstream_state = "closed"
# labels = ["area: dynamic shapes", "area: export", "bot-triaged", "oncall: export", "oncall: pt2", "PT2-Bug-Bash"]
# reported_kind = "error"
# reported_error = "UserError: Constraints violated! For more information, run with TORCH_LOGS"
# devices = ["cpu"]
# ///
import torch


class Centre(torch.nn.Module):
    def forward(self, samples):
        return samples - samples.mean(1, keepdim=True)


count = torch.export.Dim("count", min=1, max=6)
program = torch.export.export(Centre(), (torch.arange(4.0).reshape(1, 4),), dynamic_shapes=({0: count},))
program.module()(torch.arange(12.0).reshape(3, 4))
