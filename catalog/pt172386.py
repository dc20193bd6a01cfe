# /// script
# [tool.compilewatch]
# title = "Compiling the pullback that torch.func.vjp returns gives gradients of zero"
# upstream = "pytorch/pytorch#172386"
# upstream_state = "open"
# labels = ["area: dynamo", "area: gradients", "dynamo-functorch", "high priority", "module: correctness (silent)", "module: functorch", "oncall: pt2"]
# reported_kind = "wrong"
# reported_error = "value"
# devices = ["cpu"]
# ///
import torch

torch.manual_seed(0)
features = torch.randn(3, 2)
_, pullback = torch.func.vjp(lambda weight: features @ weight, torch.randn(2, 5, requires_grad=True))
upstream = torch.ones(3, 5)
(got,) = torch.compile(pullback, backend="aot_eager")(upstream)
torch.testing.assert_close(got, features.T @ upstream)  # check
