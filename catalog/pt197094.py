# /// script
# [tool.compilewatch]
# title = "A compiled step of foreach SGD fails to lower when the parameters are complex"
# upstream = "pytorch/pytorch#197094"
# upstream_state = "open"
# labels = ["area: inductor", "bot-triaged", "dynamo-triaged", "has workaround", "module: complex", "module: inductor"]
# reported_version = "2.14.0"
# reported_kind = "error"
# reported_error = "AssertionError: <built-in function getitem> is not an OpOverload"
# devices = ["cpu"]
# ///
import torch

phases = torch.nn.Parameter(torch.tensor([1 + 2j, -1j, 0.5]))
phases.grad = torch.tensor([1j, 2, 1 - 1j])
optimizer = torch.optim.SGD([phases], lr=0.5, foreach=True)


@torch.compile
def update():
    optimizer.step()


update()
