# /// script
# [tool.compilewatch]
# title = "repr() of an object with its own __repr__ cannot be traced under fullgraph"
# upstream = "pytorch/pytorch#167369"
# upstream_state = "open"
# labels = ["area: dynamo", "area: recompiles", "module: dynamo", "oncall: pt2"]
# reported_kind = "error"
# reported_error = "Unsupported: Failed to trace builtin operator"
# devices = ["cpu"]
# ///
import torch


class Unit:
    def __repr__(self):
        return "kelvin"


@torch.compile(backend="eager", fullgraph=True)
def convert(degrees, unit):
    return degrees + 273 if repr(unit) == "kelvin" else degrees


convert(torch.zeros(2), Unit())
