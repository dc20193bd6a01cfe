# /// script
# [tool.compilewatch]
# title = "Changing a matrix product's input before backward goes unnoticed, and the gradient uses the new values"
# upstream = "pytorch/pytorch#197887"
# upstream_state = "open"
# labels = ["area: gradients", "area: inductor", "bot-triaged", "module: correctness (silent)", "module: inductor", "oncall: pt2", "release triage"]
# reported_kind = "missing_error"
# reported_error = "RuntimeError: modified by an inplace operation"
# devices = ["cpu"]
# ///
import torch

batch = torch.ones(2, 3)
weight = torch.ones(3, 4, requires_grad=True)
loss = torch.compile(lambda rows, matrix: rows @ matrix)(batch, weight).sum()
batch.mul_(10)
try:
    loss.backward()
except RuntimeError:
    pass
else:  # check
    raise SystemExit(1)  # check
