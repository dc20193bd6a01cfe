# /// script
# [tool.compilewatch]
# title = "The gradient of ceil_mode average pooling divides an overhanging window by the full kernel size"
# upstream = "pytorch/pytorch#198119"
# upstream_state = "open"
# labels = ["area: inductor", "area: gradients", "bot-triaged", "module: correctness (silent)", "module: inductor", "module: pooling", "oncall: pt2"]
# reported_version = "2.14.0"
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch
import torch.nn.functional as F


def downsample(signal):
    return F.avg_pool1d(signal, kernel_size=3, stride=2, ceil_mode=True)


def gradient(pool):
    signal = torch.arange(8.0).view(1, 1, 8).requires_grad_()
    pool(signal).sum().backward()
    return signal.grad


got = gradient(torch.compile(downsample))
torch.testing.assert_close(got, gradient(downsample))  # check
