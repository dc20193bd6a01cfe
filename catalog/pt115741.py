# /// script
# [tool.compilewatch]
# title = "A torch function mode that rescales every result is also applied to the compiler's own calls, which fail"
# upstream = "pytorch/pytorch#115741"
# upstream_state = "open"
# labels = ["area: dynamo", "internal ramp-up task", "module: __torch_function__", "module: dynamo", "module: pt2-dispatcher", "oncall: pt2"]
# reported_kind = "error"
# devices = ["cpu"]
# ///
import torch
from torch.overrides import TorchFunctionMode


class Amplify(TorchFunctionMode):
    def __torch_function__(self, op, types, args=(), kwargs=None):
        return op(*args, **(kwargs or {})) * 3


flat = torch.compile(lambda grid: grid.flatten(), backend="aot_eager")
grid = torch.ones(2, 2)
with Amplify():
    flat(grid)
