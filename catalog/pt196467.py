# /// script
# [tool.compilewatch]
# title = "torch.Tensor given a torch.Size makes a vector of the sizes instead of a tensor of that shape"
# upstream = "pytorch/pytorch#196467"
# upstream_state = "closed"
# labels = ["area: dynamo", "bot-triaged", "high priority", "module: correctness (silent)", "module: dynamo", "oncall: pt2"]
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch


def blank_like(template):
    return torch.Tensor(template.size()).zero_()


template = torch.ones(2, 3, 5)
got = torch.compile(blank_like, backend="eager")(template)
torch.testing.assert_close(got, blank_like(template))  # check
