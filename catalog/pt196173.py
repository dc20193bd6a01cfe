# /// script
# [tool.compilewatch]
# title = "An `is` test between two attributes keeps its first answer after one of them is rebound"
# upstream = "pytorch/pytorch#196173"
# upstream_state = "open"
# labels = ["area: dynamo", "bot-triaged", "high priority", "module: correctness (silent)", "module: dynamo", "oncall: pt2"]
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch


class Switch:
    def __init__(self):
        self.on, self.off = object(), object()
        self.position = self.on


@torch.compile(backend="eager")
def flip(switch, level):
    if switch.position is switch.on:
        switch.position = switch.off
        return level + 1
    switch.position = switch.on
    return level - 1


switch = Switch()
level = torch.zeros(2)
for _ in range(4):
    level = flip(switch, level)
torch.testing.assert_close(level, torch.zeros(2))  # check
