# /// script
# [tool.compilewatch]
# title = "A product accumulated as a boolean reaches a reduction that the C++ backend has no boolean form of"
# upstream = "pytorch/pytorch#197106"
# upstream_state = "open"
# labels = ["area: inductor", "bot-triaged", "module: cpu", "module: inductor", "module: reductions", "oncall: pt2"]
# reported_version = "2.14.0"
# reported_kind = "error"
# reported_error = "AssertionError: expected reduction_type in (\"min\", \"max\", \"any\", \"sum\")"
# devices = ["cpu"]
# tied_to = "cpu"
# ///
import torch


def all_open(gates):
    return gates.prod(dtype=torch.bool)


gates = torch.linspace(1, 2, 12).view(3, 4)
got = torch.compile(all_open)(gates)
torch.testing.assert_close(got, all_open(gates))  # check
