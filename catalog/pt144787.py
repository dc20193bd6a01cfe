# /// script
# [tool.compilewatch]
# title = "Under an infrastructure dispatch mode, a guard fails on every call and the function is compiled again"
# upstream = "pytorch/pytorch#144787"
# upstream_state = "closed"
# labels = ["area: dynamo", "area: recompiles", "dynamo-triage-jan2025", "module: __torch_dispatch__", "module: dynamo", "oncall: pt2"]
# max_graphs = 1
# devices = ["cpu"]
# ///
import torch
from torch.utils._python_dispatch import TorchDispatchMode


class Relay(TorchDispatchMode):
    @classmethod
    def is_infra_mode(cls):
        return True

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        return op(*args, **(kwargs or {}))


halve = torch.compile(lambda level: level / 2, backend="eager")
level = torch.arange(6.0)
with Relay():
    for _ in range(3):
        halve(level)
