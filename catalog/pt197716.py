# /// script
# [tool.compilewatch]
# title = "Converting the remainder of a dynamic integer to float breaks the pass that turns scalars into tensors"
# upstream = "pytorch/pytorch#197716"
# upstream_state = "open"
# labels = ["area: dynamic shapes", "bot-triaged", "module: dynamic shapes", "oncall: pt2", "release triage", "triaged"]
# reported_kind = "error"
# reported_error = "AttributeError: type object 'TensorReferenceAnalysis' has no attribute 'python_mod'"
# devices = ["cpu"]
# ///
import torch


def add_phase(wave, tick):
    return wave + float(tick % 4)


wave = torch.zeros(2, 5)
got = torch.compile(add_phase, dynamic=True, fullgraph=True)(wave, 7)
torch.testing.assert_close(got, add_phase(wave, 7))  # check
