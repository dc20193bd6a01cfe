# /// script
# [tool.compilewatch]
# title = "_foreach_sub ignores its alpha, so a scaled update is applied at full size"
# upstream = "pytorch/pytorch#184415"
# upstream_state = "closed"
# labels = ["actionable", "area: inductor", "bot-triaged", "high priority", "module: correctness (silent)", "module: inductor"]
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch


def descend(weights, slopes):
    return torch._foreach_sub(weights, slopes, alpha=0.125)


weights = [torch.ones(3), torch.zeros(2, 2)]
slopes = [torch.arange(3.0), torch.full((2, 2), 8.0)]
got = torch.compile(descend)(weights, slopes)
torch.testing.assert_close(got, descend(weights, slopes))  # check
