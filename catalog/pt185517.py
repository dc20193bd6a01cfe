# /// script
# [tool.compilewatch]
# title = "bfloat16 margin_ranking_loss loses its gradient when the margin rounds onto the hinge"
# upstream = "pytorch/pytorch#185517"
# upstream_state = "closed"
# labels = ["area: inductor", "area: gradients", "bot-triaged", "high priority", "module: bfloat16", "module: correctness (silent)", "module: decompositions"]
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch
import torch.nn.functional as F


def ranking(better, worse, sign):
    return F.margin_ranking_loss(better, worse, sign, margin=1.7, reduction="mean")


def gradients(loss_fn):
    better = torch.full((2,), 1.703125, dtype=torch.bfloat16, requires_grad=True)
    worse = torch.zeros(2, dtype=torch.bfloat16, requires_grad=True)
    loss_fn(better, worse, torch.ones(2, dtype=torch.bfloat16)).backward()
    return better.grad, worse.grad


torch.manual_seed(0)
got = gradients(torch.compile(ranking))
torch.testing.assert_close(got, gradients(ranking))  # check
