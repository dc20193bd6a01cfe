# /// script
# [tool.compilewatch]
# title = "Normalising a constant tensor of minus infinity puts NaN into the value-range analysis"
# upstream = "pytorch/pytorch#190417"
# upstream_state = "open"
# labels = ["area: inductor", "module: assert failure", "module: inductor", "oncall: pt2", "topic: fuzzer", "triaged"]
# reported_version = "2.13.0"
# reported_kind = "error"
# reported_error = "AssertionError: sympy expression is NaN"
# devices = ["cpu"]
# ///
import torch
import torch.nn.functional as F


def normalised_log():
    bits = torch.zeros(3, 1).log2()
    return F.layer_norm(bits, [1])


got = torch.compile(normalised_log)()
torch.testing.assert_close(got, normalised_log(), equal_nan=True)  # check
