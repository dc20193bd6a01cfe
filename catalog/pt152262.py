# /// script
# [tool.compilewatch]
# title = "An iterator that list() has drained still has all of its items"
# upstream = "pytorch/pytorch#152262"
# upstream_state = "open"
# labels = ["area: dynamo"]
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch


def add_leftover(base):
    for offsets in (iter([10, 20]), reversed([30, 40])):
        base = base + len(list(offsets))
        try:
            base = base + next(offsets)
        except StopIteration:
            pass
    return base


base = torch.zeros(2)
got = torch.compile(add_leftover, backend="eager")(base)
torch.testing.assert_close(got, add_leftover(base))  # check
