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


@torch.compile(backend="eager")
def toggle():
    with torch._C.DisableTorchFunctionSubclass():
        guard = torch._C._EnableTorchFunction()
        del guard


toggle()
assert torch._C._is_torch_function_enabled()  # check
