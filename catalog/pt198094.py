# /// script
# [tool.compilewatch]
# title = "A slice_scatter result is built in its input's memory and wiped when that input is later zeroed"
# upstream = "pytorch/pytorch#198094"
# upstream_state = "open"
# labels = ["area: inductor", "bot-triaged", "module: correctness (silent)", "module: inductor", "module: pt2-dispatcher", "module: reinplacing"]
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch


def flush(pending, patch):
    snapshot = pending.slice_scatter(patch, dim=0, start=2, end=4)
    pending.zero_()
    return snapshot


def inputs():
    return torch.arange(1.0, 16.0).view(5, 3), -torch.ones(2, 3)


got = torch.compile(flush)(*inputs())
torch.testing.assert_close(got, flush(*inputs()))  # check
