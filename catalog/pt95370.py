# /// script
# [tool.compilewatch]
# title = "Reshaping the argmin of an empty matrix fails during Inductor lowering"
# upstream = "pytorch/pytorch#95370"
# upstream_state = "closed"
# labels = ["area: inductor", "module: inductor", "oncall: pt2", "triaged"]
# reported_version = "2.0.0.dev20230220"
# reported_kind = "error"
# reported_error = "IndexError: pop from empty list"
# devices = ["cpu"]
# ///
import torch

torch.manual_seed(0)


def cheapest(costs):
    return costs.argmin(dim=1).view(0, 3)


costs = torch.rand(0, 3)
got = torch.compile(cheapest)(costs)
torch.testing.assert_close(got, cheapest(costs))  # check
