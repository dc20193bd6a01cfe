# /// script
# [tool.compilewatch]
# title = "A weak reference still gives its tensor after the last strong reference is deleted"
# upstream = "pytorch/pytorch#147597"
# upstream_state = "open"
# labels = ["area: dynamo"]
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import weakref

import torch


def count_alive(total):
    scratch = total * 2
    handle = weakref.ref(scratch)
    del scratch
    return total + (0 if handle() is None else 1)


total = torch.zeros(2)
got = torch.compile(count_alive, backend="eager")(total)
torch.testing.assert_close(got, count_alive(total))  # check
