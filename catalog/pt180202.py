# /// script
# [tool.compilewatch]
# title = "Masked attention over a batch chosen by a boolean index guards on the batch's size and fails to export"
# upstream = "pytorch/pytorch#180202"
# upstream_state = "open"
# labels = ["area: dynamic shapes", "area: export", "bot-triaged", "export-triaged", "oncall: export", "oncall: pt2"]
# reported_kind = "error"
# reported_error = "GuardOnDataDependentSymNode: Could not guard on data-dependent expression"
# devices = ["cpu"]
# ///
import torch
from torch.nn.functional import scaled_dot_product_attention


class AttendKept(torch.nn.Module):
    def forward(self, tokens, keep):
        kept = tokens[keep]
        bias = kept.new_zeros(kept.shape[0], 1, 3, 3)
        return scaled_dot_product_attention(kept, kept, kept, attn_mask=bias)


torch.manual_seed(0)
torch.export.export(AttendKept(), (torch.randn(4, 2, 3, 8), torch.tensor([True, False, True, True])))
