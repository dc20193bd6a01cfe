# /// script
# [tool.compilewatch]
# title = "pow with a modulus does not reach an object's own __pow__ under fullgraph"
# upstream = "pytorch/pytorch#196219"
# upstream_state = "open"
# labels = ["area: dynamo", "area: recompiles", "bot-triaged", "module: dynamo", "oncall: pt2"]
# reported_kind = "error"
# reported_error = "Unsupported: Failed to trace builtin operator"
# devices = ["cpu"]
# ///
import torch


class Residues:
    def __init__(self, digits):
        self.digits = digits

    def __pow__(self, power, base):
        return self.digits**power % base


@torch.compile(backend="eager", fullgraph=True)
def squares(digits):
    return pow(Residues(digits), 2, 7)


squares(torch.arange(5))
