# /// script
# [tool.compilewatch]
# title = "Exporting a GRU model fixes its sequence length, although that axis was declared dynamic"
# upstream = "pytorch/pytorch#126339"
# upstream_state = "open"
# labels = ["area: dynamic shapes", "area: export", "area: models"]
# reported_kind = "error"
# reported_error = "UserError: Constraints violated! For more information, run with TORCH_LOGS"
# devices = ["cpu"]
# ///
import torch


class Listener(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.reader = torch.nn.GRU(4, 6, num_layers=2, batch_first=True)
        self.head = torch.nn.Linear(6, 3)

    def forward(self, frames):
        return self.head(self.reader(frames)[0])


torch.manual_seed(0)
steps = torch.export.Dim("steps", min=2, max=50)
program = torch.export.export(Listener().eval(), (torch.randn(2, 5, 4),), dynamic_shapes=({1: steps},))
program.module()(torch.randn(2, 7, 4))
