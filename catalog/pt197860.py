# /// script
# [tool.compilewatch]
# title = "Replacing the __code__ of an inlined method triggers no recompilation, so the old body keeps running"
# upstream = "pytorch/pytorch#197860"
# upstream_state = "open"
# labels = ["area: dynamo", "bot-triaged", "dynamo-triaged", "module: correctness (silent)", "module: dynamo", "module: guards"]
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch


class Schedule:
    def step(self, level):
        return level + 1


def reloaded_step(self, level):
    return level - 10


schedule = Schedule()


@torch.compile
def advance(level):
    return schedule.step(level)


level = torch.zeros(3)
advance(level)
Schedule.step.__code__ = reloaded_step.__code__
got = advance(level)
torch.testing.assert_close(got, schedule.step(level))  # check
