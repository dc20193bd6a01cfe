# /// script
# [tool.compilewatch]
# title = "Non-strict export trips an assertion on the batched tensors inside vmap"
# upstream = "pytorch/pytorch#153063"
# upstream_state = "open"
# labels = ["area: export"]
# reported_kind = "error"
# reported_error = "AssertionError at _free_unbacked_symbols_with_path"
# devices = ["cpu"]
# ///
import torch


class PerRow(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = torch.nn.Linear(3, 2)

    def forward(self, rows):
        return torch.vmap(lambda row: self.mix(row).tanh())(rows)


torch.manual_seed(0)
torch.export.export(PerRow(), (torch.randn(5, 3),), strict=False)
