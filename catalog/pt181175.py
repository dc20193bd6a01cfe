# /// script
# [tool.compilewatch]
# title = "torch.func.grad through a transposed convolution fails to trace with symbolic sizes"
# upstream = "pytorch/pytorch#181175"
# upstream_state = "closed"
# labels = ["area: dynamic shapes", "area: gradients", "bot-triaged", "dynamo-functorch", "module: convolution", "module: dynamic shapes", "module: functorch"]
# reported_kind = "error"
# reported_error = "Cannot call numel() on tensor with symbolic sizes/strides"
# devices = ["cpu"]
# ///
import torch

torch.manual_seed(0)
widen = torch.nn.ConvTranspose2d(3, 4, kernel_size=2)


def energy(picture):
    return widen(picture).square().mean()


slope = torch.func.grad(energy)
picture = torch.randn(2, 3, 5, 6)
got = torch.compile(slope, backend="aot_eager", dynamic=True)(picture)
torch.testing.assert_close(got, slope(picture))  # check
