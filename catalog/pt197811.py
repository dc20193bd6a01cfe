# /// script
# [tool.compilewatch]
# title = "Closures that differ only in the Tensor method they captured share one graph, so a product comes out as a sum"
# upstream = "pytorch/pytorch#197811"
# upstream_state = "open"
# labels = ["area: dynamo", "bot-triaged", "dynamo-triaged", "module: correctness (silent)", "module: dynamo", "module: guards"]
# reported_kind = "wrong"
# workaround = "Capture torch.add or torch.mul instead of the Tensor method."
# devices = ["cpu"]
# ///
import torch


def combiner(method):
    return lambda left, right: method(left, right)


left, right = torch.tensor([2.0, 5.0]), torch.tensor([7.0, 4.0])
for method in (torch.Tensor.__add__, torch.Tensor.__mul__):
    got = torch.compile(combiner(method), dynamic=True)(left, right)
    torch.testing.assert_close(got, method(left, right))  # check
