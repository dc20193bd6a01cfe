# /// script
# [tool.compilewatch]
# title = "An _EnableTorchFunction guard deleted after a graph break leaves __torch_function__ switched off"
# upstream = "pytorch/pytorch#182318"
# upstream_state = "open"
# labels = ["area: dynamo", "bot-triaged", "has workaround", "module: __torch_function__", "module: correctness (silent)", "module: dynamo"]
# reported_kind = "wrong"
# reported_error = "state"
# devices = ["cpu"]
# ///
import torch


class Tagged(torch.Tensor):
    pass


def doubled_with_overrides(values):
    with torch._C.DisableTorchFunctionSubclass():
        overrides = torch._C._EnableTorchFunction()
        result = values * 2
        del overrides
    return result


torch.compile(doubled_with_overrides, backend="eager")(torch.ones(2))
assert type(torch.ones(2).as_subclass(Tagged) + 1) is Tagged  # check
