# /// script
# [tool.compilewatch]
# title = "A class attribute that changes between calls keeps its first value in the compiled function"
# upstream = "pytorch/pytorch#176851"
# upstream_state = "open"
# labels = ["area: dynamo", "bot-triaged", "module: dynamo", "module: regression", "oncall: pt2", "triage review"]
# reported_version = "2.10"
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch


class Settings:
    bias = 0.5


def shifted(signal):
    return signal + Settings.bias


fast = torch.compile(shifted, backend="eager")
fast(torch.zeros(3))
Settings.bias = 8.0
got = fast(torch.zeros(3))
torch.testing.assert_close(got, torch.full((3,), 8.0))  # check
