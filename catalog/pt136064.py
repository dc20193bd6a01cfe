# /// script
# [tool.compilewatch]
# title = "Copying into a same-dtype view of an input trips a functionalization assertion"
# upstream = "pytorch/pytorch#136064"
# upstream_state = "closed"
# labels = ["area: inductor", "module: aotdispatch", "module: functionalization", "module: pt2-dispatcher", "oncall: pt2", "triaged"]
# reported_kind = "error"
# devices = ["cpu"]
# ///
import torch

torch.manual_seed(0)


def overwrite(target, source):
    target.view(torch.float32).copy_(source)


target = torch.zeros(4, 4)
source = torch.ones(4, 4)
torch.compile(overwrite)(target, source)
assert torch.equal(target, source)  # check
