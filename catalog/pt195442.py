# /// script
# [tool.compilewatch]
# title = "The optional pass that batches subtractions drops their alpha"
# upstream = "pytorch/pytorch#195442"
# upstream_state = "closed"
# labels = ["area: inductor", "bot-triaged", "module: correctness (silent)", "module: inductor", "oncall: pt2"]
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch


def descend(weights, slopes):
    return [torch.sub(weight, slope, alpha=0.25) for weight, slope in zip(weights, slopes)]


torch.manual_seed(0)
weights = [torch.randn(2, 3) for _ in range(6)]
slopes = [torch.randn(2, 3) for _ in range(6)]
got = torch.compile(descend, options={"post_grad_fusion_options": {"batch_aten_sub": {}}})(weights, slopes)
torch.testing.assert_close(got, descend(weights, slopes))  # check
