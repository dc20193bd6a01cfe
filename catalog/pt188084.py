# /// script
# [tool.compilewatch]
# title = "Per-sample gradients of index_select accumulate in one expanded buffer and grow by the batch size"
# upstream = "pytorch/pytorch#188084"
# upstream_state = "closed"
# labels = ["area: dynamic shapes", "area: gradients", "area: inductor", "bot-triaged", "dynamo-functorch", "module: correctness (silent)", "module: functorch", "module: inductor"]
# reported_kind = "wrong"
# reported_error = "value"
# devices = ["cpu"]
# ///
import torch
from torch.func import grad, vmap

columns = torch.tensor([2, 1])
prices = torch.tensor([3.0, 0.5])


def cost(basket):
    items = torch.stack([basket[..., 0], basket[..., 1], basket[..., 2]], -1)
    return (items.index_select(-1, columns) * prices).sum(-1)


got = torch.compile(vmap(grad(cost)), dynamic=True)(torch.ones(5, 3))
torch.testing.assert_close(got, torch.tensor([0.0, 0.5, 3.0]).expand(5, 3))  # check
