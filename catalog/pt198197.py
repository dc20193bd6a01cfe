# /// script
# [tool.compilewatch]
# title = "getattr of a missing name on a builtin type raises nothing, so the except branch is skipped"
# upstream = "pytorch/pytorch#198197"
# upstream_state = "open"
# labels = ["area: dynamo", "bot-triaged", "high priority", "module: correctness (silent)", "module: dynamo", "oncall: pt2"]
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch


def offset_if_supported(values):
    try:
        getattr(list, "push")
    except AttributeError:
        return values - 1
    return values + 1


values = torch.zeros(3)
got = torch.compile(offset_if_supported, backend="eager")(values)
torch.testing.assert_close(got, offset_if_supported(values))  # check
