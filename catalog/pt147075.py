# /// script
# [tool.compilewatch]
# title = "A high-order torch.diff of a constant tensor takes exponential time to lower, and never finishes"
# upstream = "pytorch/pytorch#147075"
# upstream_state = "open"
# labels = ["area: inductor", "area: resources"]
# reported_kind = "timeout"
# timeout = 20.0
# devices = ["cpu"]
# ///
import torch


def flatness():
    return torch.diff(torch.full((200,), 2.0), n=40)


got = torch.compile(flatness)()
torch.testing.assert_close(got, torch.zeros(160))  # check
