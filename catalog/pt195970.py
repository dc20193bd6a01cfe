# /// script
# [tool.compilewatch]
# title = "A while_loop condition that returns a constant False loses its writes to a captured tensor"
# upstream = "pytorch/pytorch#195970"
# upstream_state = "open"
# labels = ["area: dynamo", "area: higher-order", "bot-triaged", "module: correctness (silent)", "module: dynamo", "module: higher order operators", "module: pt2-dispatcher"]
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch


def poll_once(polls, value):
    def never(value):
        polls.add_(5)
        return False

    return torch.while_loop(never, lambda value: (value * 2,), (value,))[0] + 1


polls = torch.zeros(2)
with torch.no_grad():
    torch.compile(poll_once, backend="eager", fullgraph=True)(polls, torch.ones(3))
torch.testing.assert_close(polls, torch.full((2,), 5.0))  # check
