# /// script
# [tool.compilewatch]
# title = "Concatenating an empty slice with a matrix makes an illegal memory access"
# upstream = "pytorch/pytorch#130615"
# upstream_state = "closed"
# labels = ["area: inductor", "high priority", "module: inductor", "oncall: pt2", "triage review"]
# devices = ["cuda"]
# reported_kind = "error"
# unverified = true
# ///
import torch

torch.manual_seed(0)


def extend(history, fresh):
    return torch.cat((history[0], fresh))


history = torch.empty(1, 0, 64, device="cuda")
fresh = torch.rand(128, 64, device="cuda")
got = torch.compile(extend)(history, fresh)
torch.testing.assert_close(got, extend(history, fresh))  # check
