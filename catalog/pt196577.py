# /// script
# [tool.compilewatch]
# title = "The optional pass that decomposes a thin addmm drops its alpha and beta"
# upstream = "pytorch/pytorch#196577"
# upstream_state = "open"
# labels = ["area: inductor", "bot-triaged", "module: correctness (silent)", "module: inductor", "oncall: pt2", "release triage"]
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch


def blend(offset, row, weight):
    return torch.addmm(offset, row, weight, beta=0.5, alpha=3)


torch.manual_seed(0)
operands = (torch.randn(24), torch.randn(1, 40), torch.randn(40, 24))
got = torch.compile(blend, options={"post_grad_fusion_options": {"decompose_mm_pass": {}}})(*operands)
torch.testing.assert_close(got, blend(*operands))  # check
