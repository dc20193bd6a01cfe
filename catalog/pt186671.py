# /// script
# [tool.compilewatch]
# title = "A set subclass is compared by what its __iter__ yields, not by what it holds"
# upstream = "pytorch/pytorch#186671"
# upstream_state = "closed"
# labels = ["area: dynamo", "bot-triaged", "module: correctness (silent)", "module: dynamo", "oncall: pt2"]
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch


class PublicNames(set):
    def __iter__(self):
        return iter(["weight"])


def agree(values, expected, found):
    return values + (1 if expected == found else -1)


values = torch.zeros(2)
expected = {"weight", "_cache"}
found = PublicNames(expected)
got = torch.compile(agree, backend="eager")(values, expected, found)
torch.testing.assert_close(got, agree(values, expected, found))  # check
