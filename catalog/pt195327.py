# /// script
# [tool.compilewatch]
# title = "A while_loop condition's writes to a tensor that was already changed before the loop are lost"
# upstream = "pytorch/pytorch#195327"
# upstream_state = "closed"
# labels = ["area: higher-order", "area: inductor", "bot-triaged", "module: correctness (silent)", "module: higher order operators", "module: inductor", "module: pt2-dispatcher"]
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch


def count_polls(polls):
    polls.add_(10)

    def unfinished(step):
        polls.add_(1)
        return step < 2

    torch.while_loop(unfinished, lambda step: (step + 1,), (torch.zeros((), dtype=torch.int64),))
    return polls.clone()


polls = torch.zeros(2)
with torch.no_grad():
    torch.compile(count_polls, fullgraph=True)(polls)
torch.testing.assert_close(polls, torch.full((2,), 13.0))  # check
