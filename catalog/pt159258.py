# /// script
# [tool.compilewatch]
# title = "Reading an attribute through a weakref.proxy fails when Dynamo takes a weak reference to the proxy"
# upstream = "pytorch/pytorch#159258"
# upstream_state = "open"
# labels = ["area: dynamo"]
# reported_kind = "error"
# reported_error = "TypeError: cannot create weak reference"
# devices = ["cpu"]
# ///
import weakref

import torch


class Owner:
    def __init__(self):
        self.verbose = True


class Layer(torch.nn.Module):
    def __init__(self, owner):
        super().__init__()
        self.owner = weakref.proxy(owner)

    def forward(self, values):
        return values + 1 if self.owner.verbose else values


owner = Owner()
torch.compile(Layer(owner), backend="eager")(torch.zeros(2))
