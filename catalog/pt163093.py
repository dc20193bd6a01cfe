# /// script
# [tool.compilewatch]
# title = "ReduceLROnPlateau replaces a tensor learning rate by a float, so the compiled step is compiled again"
# upstream = "pytorch/pytorch#163093"
# upstream_state = "closed"
# labels = ["area: dynamo", "area: recompiles"]
# max_graphs = 1
# devices = ["cpu"]
# ///
import torch

weight = torch.nn.Parameter(torch.ones(3))
weight.grad = torch.full((3,), 0.5)
adam = torch.optim.Adam([weight], lr=torch.tensor(0.25), foreach=False)
plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(adam, factor=0.25, patience=0)
adam.step()


@torch.compile(backend="eager")
def update():
    adam.step()


for _ in range(3):
    update()
    plateau.step(2.0)
