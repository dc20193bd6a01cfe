# /// script
# [tool.compilewatch]
# title = "Calling iter() on a partly consumed reversed() iterator loses its position"
# upstream = "pytorch/pytorch#196211"
# upstream_state = "open"
# labels = ["area: dynamo", "bot-triaged", "high priority", "module: correctness (silent)", "module: dynamo", "oncall: pt2"]
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch


def second_from_end(base):
    backwards = reversed([base, base * 10, base * 100])
    next(backwards)
    return next(iter(backwards))


base = torch.tensor([1.0, 2.0])
got = torch.compile(second_from_end, backend="eager", fullgraph=True)(base)
torch.testing.assert_close(got, second_from_end(base))  # check
