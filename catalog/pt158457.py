# /// script
# [tool.compilewatch]
# title = "Shuffling rows by indexing with a whole randperm breaks Inductor's pattern matcher"
# upstream = "pytorch/pytorch#158457"
# upstream_state = "open"
# labels = ["area: inductor", "area: random", "oncall: pt2"]
# reported_kind = "error"
# reported_error = "RuntimeError: Not all inputs to pattern found in match.kwargs"
# devices = ["cpu"]
# ///
import torch


@torch.compile
def shuffle(deck):
    return deck[torch.randperm(len(deck))]


torch.manual_seed(0)
shuffle(torch.arange(10.0).view(5, 2))
