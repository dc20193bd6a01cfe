# /// script
# [tool.compilewatch]
# title = "The backward of a matmul shielded by autocast(enabled=False) runs in the caller's low precision"
# upstream = "pytorch/pytorch#179804"
# upstream_state = "open"
# labels = ["area: gradients", "bot-triaged", "high priority", "module: aotdispatch", "module: autograd", "module: pt2-dispatcher"]
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch

torch.manual_seed(0)
features = torch.randn(4, 16)
initial = torch.randn(16, 16)


def project(features, weight):
    with torch.autocast("cpu", enabled=False):
        return features @ weight


def weight_gradient(function):
    weight = initial.clone().requires_grad_()
    with torch.autocast("cpu", dtype=torch.bfloat16):
        projected = function(features, weight)
    projected.sum().backward()
    return weight.grad


got = weight_gradient(torch.compile(project, backend="aot_eager"))
torch.testing.assert_close(got, weight_gradient(project))  # check
