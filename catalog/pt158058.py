# /// script
# [tool.compilewatch]
# title = "arange between two tensor bounds is a hard error once scalar outputs are captured"
# upstream = "pytorch/pytorch#158058"
# upstream_state = "open"
# labels = ["area: dynamic shapes", "area: dynamo", "oncall: pt2"]
# reported_kind = "error"
# reported_error = "PendingUnbackedSymbolNotFound: Pending unbacked symbols"
# devices = ["cpu"]
# ///
import torch
import torch._dynamo

torch._dynamo.config.capture_scalar_outputs = True


def positions(span):
    return torch.arange(span[0], span[1])


got = torch.compile(positions, backend="eager")(torch.tensor([3, 8]))
torch.testing.assert_close(got, torch.arange(3, 8))  # check
