# /// script
# [tool.compilewatch]
# title = "A loop over a list never visits the items that its own body appends"
# upstream = "pytorch/pytorch#175855"
# upstream_state = "closed"
# labels = ["area: dynamo", "bot-triaged", "module: dynamo", "oncall: pt2"]
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch


def halvings(start):
    pending = [start]
    for value in pending:
        if len(pending) < 4:
            pending.append(value / 2)
        yield value


def total(start):
    return sum(list(halvings(start)))


start = torch.tensor([8.0, 16.0])
got = torch.compile(total, backend="eager")(start)
torch.testing.assert_close(got, total(start))  # check
