# /// script
# [tool.compilewatch]
# title = "Summing a slice_scatter along the scattered axis zeroes the gradient of the rows that it kept"
# upstream = "pytorch/pytorch#180164"
# upstream_state = "closed"
# labels = ["area: gradients", "area: inductor", "bot-triaged", "high priority", "module: correctness (silent)", "module: inductor", "module: meta tensors"]
# reported_kind = "wrong"
# reported_error = "gradient"
# devices = ["cpu"]
# ///
import torch


def patched_total(table, patch):
    return table.slice_scatter(patch, 0, 0, 2).sum(0)


table = torch.ones(5, 3, requires_grad=True)
patch = torch.zeros(2, 3, requires_grad=True)
torch.compile(patched_total)(table, patch).sum().backward()
torch.testing.assert_close(table.grad[:, 0], torch.tensor([0.0, 0.0, 1.0, 1.0, 1.0]))  # check
