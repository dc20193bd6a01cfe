# /// script
# [tool.compilewatch]
# title = "The Triton kernel that casts int32 to float8 does not compile"
# upstream = "pytorch/pytorch#151018"
# upstream_state = "open"
# labels = ["area: inductor", "oncall: pt2"]
# devices = ["cuda"]
# reported_kind = "error"
# ///
import torch


def quantise(counts):
    return counts.to(torch.float8_e5m2)


counts = torch.arange(16, dtype=torch.int32, device="cuda") % 4
got = torch.compile(quantise)(counts)
torch.testing.assert_close(got.float(), quantise(counts).float())  # check
