# /// script
# [tool.compilewatch]
# title = "The backward of a product with a Python complex number fails to lower"
# upstream = "pytorch/pytorch#184100"
# upstream_state = "closed"
# labels = ["area: gradients", "area: inductor", "bot-triaged", "has workaround", "module: complex", "module: inductor", "oncall: pt2"]
# reported_version = "2.13.0.dev20260518"
# reported_kind = "error"
# reported_error = "AttributeError: 'complex' object has no attribute 'get_name'"
# devices = ["cpu"]
# ///
import torch


@torch.compile
def rotate(phasor):
    return phasor * (0.6 + 0.8j)


phasor = torch.tensor([1 + 2j, -3j, 0.5], requires_grad=True)
rotate(phasor).abs().sum().backward()
