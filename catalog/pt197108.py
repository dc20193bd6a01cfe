# /// script
# [tool.compilewatch]
# title = "var_mean of an empty tensor gives a mean of 0 instead of NaN"
# upstream = "pytorch/pytorch#197108"
# upstream_state = "open"
# labels = ["area: inductor", "bot-triaged", "module: empty tensor", "module: inductor", "oncall: pt2", "release triage"]
# reported_version = "2.14.0"
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch


def moments(batch):
    return torch.var_mean(batch)


batch = torch.zeros(0)
got = torch.compile(moments)(batch)
torch.testing.assert_close(got, moments(batch), equal_nan=True)  # check
