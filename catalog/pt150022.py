# /// script
# [tool.compilewatch]
# title = "Dynamic shapes for the inputs that a forward takes through **kwargs trip an internal error"
# upstream = "pytorch/pytorch#150022"
# upstream_state = "open"
# labels = ["area: dynamic shapes", "area: export"]
# reported_version = "2.8.0"
# reported_kind = "error"
# reported_error = "AssertionError: Must provide a tree_name when there might be a mismatch"
# devices = ["cpu"]
# ///
import torch


class Discount(torch.nn.Module):
    def forward(self, **columns):
        return columns["price"] * columns["rate"]


items = torch.export.Dim("items")
table = {"price": torch.arange(5.0), "rate": torch.full((5,), 0.5)}
torch.export.export(
    Discount(), (), table, dynamic_shapes={"columns": {name: {0: items} for name in table}}, strict=False
)
