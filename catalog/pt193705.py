# /// script
# [tool.compilewatch]
# title = "Overwriting a clone of a reinterpreted input makes the generated wrapper expect too few arguments"
# upstream = "pytorch/pytorch#193705"
# upstream_state = "closed"
# labels = ["area: inductor", "bot-triaged", "module: inductor", "oncall: pt2"]
# reported_version = "2.13.0"
# reported_kind = "error"
# reported_error = "ValueError: too many values to unpack"
# devices = ["cpu"]
# ///
import torch


def transplant(template, donor):
    halves = template.view(torch.int16).clone()
    halves.copy_(donor.view(torch.int16))
    return halves.view(torch.float32).sum()


torch.compile(transplant)(torch.zeros(3, 4), torch.arange(12.0).view(3, 4))
