# /// script
# [tool.compilewatch]
# title = "bucketize puts uint8 values below negative int8 boundaries"
# upstream = "pytorch/pytorch#145929"
# upstream_state = "closed"
# labels = ["area: inductor", "module: inductor", "oncall: pt2", "triaged"]
# devices = ["cuda"]
# reported_kind = "wrong"
# unverified = true
# ///
import torch


def bins(levels, edges):
    return torch.bucketize(levels, edges)


levels = torch.tensor([1, 4, 9], dtype=torch.uint8, device="cuda")
edges = torch.tensor([-20, -8, -5, -2], dtype=torch.int8, device="cuda")
got = torch.compile(bins)(levels, edges)
torch.testing.assert_close(got, bins(levels, edges))  # check
