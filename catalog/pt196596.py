# /// script
# [tool.compilewatch]
# title = "addmm with beta=0 lets NaN in the ignored input reach the result"
# upstream = "pytorch/pytorch#196596"
# upstream_state = "open"
# labels = ["area: inductor", "actionable", "bot-triaged", "module: correctness (silent)", "module: decompositions", "module: inductor"]
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch

torch.manual_seed(0)


def project(scratch, row, weight):
    return scratch.addmm(row, weight, beta=0.0)


scratch = torch.full((6,), float("nan"))
row = torch.randn(1, 6)
weight = torch.randn(6, 6)
got = torch.compile(project)(scratch, row, weight)
torch.testing.assert_close(got, project(scratch, row, weight))  # check
