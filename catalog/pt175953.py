# /// script
# [tool.compilewatch]
# title = "torch.tensor ignores the default device once compiled"
# upstream = "pytorch/pytorch#175953"
# upstream_state = "open"
# labels = ["area: dynamo", "bot-triaged", "module: dynamo", "oncall: pt2"]
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch


@torch.compile(backend="eager")
def place(signal):
    return signal + 1, torch.tensor([0.25, 0.75]).device


signal = torch.ones(2)
torch.set_default_device("meta")
_, got = place(signal)
torch.set_default_device(None)
assert got.type == "meta", got  # check
