# /// script
# [tool.compilewatch]
# title = "The backward of reflection padding drops the channels_last layout that eager keeps"
# parent = "pt179442"
# labels = ["area: gradients", "area: inductor"]
# reported_version = "2.16.0"
# reported_kind = "wrong"
# reported_error = "strides"
# compare_strides = true
# devices = ["cpu"]
# ///
import torch


def border(picture):
    return torch.nn.functional.pad(picture, [1, 2, 2, 1], mode="reflect")


def gradient(function):
    picture = torch.ones(2, 3, 4, 5).to(memory_format=torch.channels_last).requires_grad_()
    return torch.autograd.grad(function(picture).square().sum(), picture)[0]


got = gradient(torch.compile(border, backend="aot_eager_decomp_partition"))
assert got.stride() == gradient(border).stride(), got.stride()  # check
