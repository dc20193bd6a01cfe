# /// script
# [tool.compilewatch]
# title = "cond rejects branches that build tensors of the same shape from symbolic integers"
# upstream = "pytorch/pytorch#188151"
# upstream_state = "closed"
# labels = ["area: dynamic shapes", "area: dynamo", "area: higher-order", "bot-triaged", "module: dynamic shapes", "module: dynamo", "module: higher order operators", "module: pt2-dispatcher"]
# reported_version = "2.12.0"
# reported_kind = "error"
# reported_error = "RuntimeError: one of cond's output stride is not a simple accumulative multiplication of sizes"
# devices = ["cpu"]
# ///
import torch


def canvas(bright, height, width):
    return torch.cond(bright, lambda: torch.ones(height, width), lambda: torch.zeros(height, width), ())


got = torch.compile(canvas, backend="eager", dynamic=True, fullgraph=True)(torch.tensor(False), 3, 7)
torch.testing.assert_close(got, torch.zeros(3, 7))  # check
