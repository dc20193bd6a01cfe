# /// script
# [tool.compilewatch]
# title = "Non-strict export lets a forward hook carry a fake tensor out into the caller's list"
# upstream = "pytorch/pytorch#153062"
# upstream_state = "closed"
# labels = ["area: export", "oncall: export", "oncall: pt2"]
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch

snapshots = []
norm = torch.nn.BatchNorm1d(3).eval()
norm.register_forward_hook(lambda module, args, result: snapshots.append(module.running_mean))
torch.export.export(norm, (torch.ones(2, 3),), strict=False)
assert all(type(kept) is torch.Tensor for kept in snapshots), snapshots  # check
