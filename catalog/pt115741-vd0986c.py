# /// script
# [tool.compilewatch]
# title = "With dynamic shapes, a function mode is also applied to the sizes that the traced graph reads"
# parent = "pt115741"
# labels = ["area: dynamic shapes", "area: dynamo"]
# reported_version = "2.16.0"
# reported_kind = "error"
# reported_error = "RuntimeError: shape '[36]' is invalid for input of size 4"
# devices = ["cpu"]
# ///
import torch
from torch.overrides import TorchFunctionMode


class Amplify(TorchFunctionMode):
    def __torch_function__(self, op, types, args=(), kwargs=None):
        return op(*args, **kwargs or {}) * 3


flat = torch.compile(lambda grid: grid.flatten(), backend="aot_eager", dynamic=True)
grid = torch.ones(2, 2)
with Amplify():
    flat(grid)
