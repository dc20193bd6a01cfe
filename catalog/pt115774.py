# /// script
# [tool.compilewatch]
# title = "A compiled method keeps writing to a tensor attribute that has since been replaced"
# upstream = "pytorch/pytorch#115774"
# upstream_state = "closed"
# labels = ["area: dynamo", "module: dynamo", "oncall: pt2", "triaged"]
# reported_kind = "wrong"
# workaround = "Set torch._dynamo.config.guard_nn_modules = True."
# devices = ["cpu"]
# ///
import torch

torch.manual_seed(0)


class Slots(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.table = torch.zeros(2, dtype=torch.int64)

    @torch.compile(backend="eager")
    def forward(self, item, where):
        self.table[where] = item
        return self.table


slots = Slots()
slots(torch.tensor([2]), torch.tensor([0]))
slots.table = torch.zeros(2, dtype=torch.int64)
got = slots(torch.tensor([1]), torch.tensor([1]))
assert got.tolist() == [0, 1], got  # check
