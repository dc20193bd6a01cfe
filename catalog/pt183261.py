# /// script
# [tool.compilewatch]
# title = "Wrapping an argument in a Tensor subclass by calling the class makes Dynamo raise an internal error"
# upstream = "pytorch/pytorch#183261"
# upstream_state = "closed"
# labels = ["area: dynamo", "bot-triaged", "module: dynamo", "oncall: pt2", "tensor subclass"]
# reported_kind = "error"
# reported_error = "KeyError: class_type"
# devices = ["cpu"]
# ///
import torch


class Volts(torch.Tensor):
    pass


@torch.compile(backend="eager")
def inverted(reading):
    return torch.neg(Volts(reading))


inverted(torch.arange(3.0))
