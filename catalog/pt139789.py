# /// script
# [tool.compilewatch]
# title = "A graph traced for separate inputs is reused when a mutated input overlaps another"
# upstream = "pytorch/pytorch#139789"
# upstream_state = "open"
# labels = ["area: dynamo"]
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch

torch.manual_seed(0)


def double_then_add(first, second):
    first.mul_(2)
    return first + second


fast = torch.compile(double_then_add, backend="aot_eager")
fast(torch.ones(4), torch.ones(4))

storage = torch.ones(8)
mirror = storage.clone()  # check
got = fast(storage[:4], storage[2:6])
want = double_then_add(mirror[:4], mirror[2:6])  # check
torch.testing.assert_close(got, want)  # check
