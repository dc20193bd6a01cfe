# /// script
# [tool.compilewatch]
# title = "A nested_compile_region keeps reading the old object after a global is rebound between its calls"
# upstream = "pytorch/pytorch#191821"
# upstream_state = "closed"
# labels = ["area: dynamo", "area: higher-order", "bot-triaged", "module: correctness (silent)", "module: dynamo", "oncall: pt2", "triage review"]
# reported_version = "2.14.0.dev20260731"
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch


class Slot:
    def __init__(self, content):
        self.content = content


current = Slot(torch.zeros(2))


@torch.compiler.nested_compile_region
def triple_current():
    return current.content * 3


def triple_twice(start):
    global current
    current = Slot(start)
    current = Slot(triple_current())
    return triple_current()


got = torch.compile(triple_twice, backend="eager", fullgraph=True)(torch.ones(2))
torch.testing.assert_close(got, torch.full((2,), 9.0))  # check
