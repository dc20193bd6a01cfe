# /// script
# [tool.compilewatch]
# title = "isinstance still sees an object's old class after its __class__ is reassigned"
# upstream = "pytorch/pytorch#174050"
# upstream_state = "open"
# labels = ["area: dynamo", "bot-triaged", "dynamo-triage-dec2025", "high priority", "module: correctness (silent)", "module: dynamo"]
# reported_version = "2.10.0.dev20251021"
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch


class Door:
    pass


class OpenDoor(Door):
    pass


def let_through(flow):
    door = Door()
    door.__class__ = OpenDoor
    return flow * (1 if isinstance(door, OpenDoor) else 0)


flow = torch.ones(2)
got = torch.compile(let_through, backend="eager")(flow)
torch.testing.assert_close(got, let_through(flow))  # check
