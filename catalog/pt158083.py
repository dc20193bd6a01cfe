# /// script
# [tool.compilewatch]
# title = "Adding the captured item() of a sum to a tensor breaks the pass that turns scalars into tensors"
# upstream = "pytorch/pytorch#158083"
# upstream_state = "open"
# labels = ["area: dynamic shapes", "oncall: pt2"]
# reported_kind = "error"
# reported_error = "KeyError at _sympy_interp"
# devices = ["cpu"]
# ///
import torch
import torch._dynamo

torch._dynamo.config.capture_scalar_outputs = True


def raise_by_total(amounts):
    total = amounts.sum().item()
    return amounts + total


amounts = torch.arange(5.0)
got = torch.compile(raise_by_total, backend="aot_eager")(amounts)
torch.testing.assert_close(got, amounts + 10)  # check
