# /// script
# [tool.compilewatch]
# title = "Exporting autograd.grad through sqrt captures the saved result as a fake constant"
# upstream = "pytorch/pytorch#146719"
# upstream_state = "open"
# labels = ["area: export", "area: gradients", "oncall: pt2"]
# reported_version = "2.7.0"
# reported_kind = "error"
# reported_error = "RuntimeError: We found a fake tensor in the exported program constant"
# devices = ["cpu"]
# ///
import torch


class Force(torch.nn.Module):
    def forward(self, position):
        position.requires_grad_()
        distance = (position * position).sum().sqrt()
        return torch.autograd.grad(distance, [position])[0]


program = torch.export.export(Force(), (torch.tensor([3.0, 4.0]),), strict=False)
got = program.module()(torch.tensor([6.0, 8.0]))
torch.testing.assert_close(got, torch.tensor([0.6, 0.8]))  # check
