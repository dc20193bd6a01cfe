# /// script
# [tool.compilewatch]
# title = "Dynamo tries to exhaust an endless generator before zipping it with a short list, and never finishes"
# upstream = "pytorch/pytorch#133879"
# upstream_state = "closed"
# labels = ["area: dynamo", "area: resources", "dynamo-must-fix", "module: dynamo", "oncall: pt2", "triaged"]
# reported_kind = "timeout"
# timeout = 20.0
# devices = ["cpu"]
# ///
import torch


def naturals():
    number = 0
    while True:
        number += 1
        yield number


def weighted_sum(terms):
    total = 0
    for term, weight in zip(terms, naturals()):
        total = total + term * weight
    return total


terms = [torch.ones(2), torch.ones(2), torch.ones(2)]
got = torch.compile(weighted_sum, backend="eager")(terms)
torch.testing.assert_close(got, weighted_sum(terms))  # check
