# /// script
# [tool.compilewatch]
# title = "as_subclass on a tensor that is already of that subclass trips an assertion in Dynamo"
# upstream = "pytorch/pytorch#167635"
# upstream_state = "open"
# labels = ["area: dynamo", "oncall: pt2"]
# reported_kind = "error"
# reported_error = "AssertionError: invalid class type"
# devices = ["cpu"]
# ///
import torch


class Kelvin(torch.Tensor):
    def warmed(self):
        return (self + 5).as_subclass(Kelvin)


torch.compile(lambda reading: reading.warmed(), backend="eager")(torch.ones(3).as_subclass(Kelvin))
