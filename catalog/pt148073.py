# /// script
# [tool.compilewatch]
# title = "Compile time grows exponentially with the length of a recurrence that feeds a sum and a product into each other"
# upstream = "pytorch/pytorch#148073"
# upstream_state = "open"
# labels = ["oncall: pt2"]
# reported_kind = "timeout"
# timeout = 20.0
# devices = ["cpu"]
# ///
import torch


def braid(left, right):
    for _ in range(24):
        left, right = right + left, right * left
    return left + right


left = torch.zeros((), requires_grad=True)
right = torch.zeros((), requires_grad=True)
got = torch.compile(braid)(left, right)
got.backward()
torch.testing.assert_close(got, braid(left, right))  # check
