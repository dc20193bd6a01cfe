# /// script
# [tool.compilewatch]
# title = "addcdiv_ scaled by a number from item() goes wrong from the third call after the graph break"
# upstream = "pytorch/pytorch#185382"
# upstream_state = "closed"
# labels = ["area: dynamic shapes", "area: inductor", "has workaround", "module: correctness (silent)", "module: inductor", "oncall: pt2"]
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch


def nudge(position, push, mass, clock):
    elapsed = clock.item()
    rate = 0.5 / (1 - 0.8**elapsed)
    position.addcdiv_(push, mass / (1 - 0.7**elapsed) ** 0.5, value=-rate)


push, mass = torch.arange(1.0, 5.0), torch.full((4,), 2.0)
got = torch.zeros(4)
want = torch.zeros(4)  # check
fast = torch.compile(nudge)
for tick in (1.0, 2.0, 3.0, 4.0):
    fast(got, push, mass, torch.tensor(tick))
    nudge(want, push, mass, torch.tensor(tick))  # check
torch.testing.assert_close(got, want)  # check
