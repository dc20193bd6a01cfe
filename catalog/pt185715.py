# /// script
# [tool.compilewatch]
# title = "Differentiating a power whose integer exponent is symbolic trips an internal assertion"
# upstream = "pytorch/pytorch#185715"
# upstream_state = "closed"
# labels = ["area: dynamic shapes", "area: gradients", "bot-triaged", "module: autograd", "module: crash", "module: dynamic shapes", "oncall: pt2"]
# reported_kind = "error"
# reported_error = "NYI SymInt equality"
# devices = ["cpu"]
# ///
import torch


def moment(samples, order):
    return samples.pow(order).sum()


samples = torch.tensor([0.5, 1.0, 2.0, 3.0], requires_grad=True)
torch.compile(moment, backend="aot_eager", dynamic=True)(samples, 3).backward()
torch.testing.assert_close(samples.grad, 3 * samples.detach() ** 2)  # check
