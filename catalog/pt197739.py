# /// script
# [tool.compilewatch]
# title = "argmin of a shifted transpose counts positions in memory order"
# upstream = "pytorch/pytorch#197739"
# upstream_state = "open"
# labels = ["area: inductor", "bot-triaged", "high priority", "module: correctness (silent)", "module: inductor", "oncall: pt2"]
# reported_version = "2.14.0"
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch


def cheapest(costs):
    return torch.argmin(costs.t() + 2.0)


costs = torch.tensor([[4.0, 1.0], [6.0, 5.0]])
got = torch.compile(cheapest)(costs)
torch.testing.assert_close(got, cheapest(costs))  # check
