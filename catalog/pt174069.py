# /// script
# [tool.compilewatch]
# title = "The index of the maximum of a boolean tensor points at a false element"
# upstream = "pytorch/pytorch#174069"
# upstream_state = "closed"
# labels = ["area: inductor", "bot-triaged", "high priority", "module: inductor", "oncall: pt2", "triaged"]
# devices = ["cuda"]
# reported_kind = "wrong"
# ///
import torch


def first_hit(hits):
    return hits.max(dim=1, keepdim=True).indices


hits = (torch.arange(8, device="cuda") >= 5).view(1, 8, 1).repeat(4, 1, 32)
got = torch.compile(first_hit)(hits)
torch.testing.assert_close(got, first_hit(hits))  # check
