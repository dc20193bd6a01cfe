# /// script
# [tool.compilewatch]
# title = "Fractional max pooling with a kernel size of zero runs in eager but fails to lower"
# upstream = "pytorch/pytorch#188218"
# upstream_state = "open"
# labels = ["area: inductor", "bot-triaged", "module: crash", "module: inductor", "module: pooling", "oncall: pt2"]
# reported_kind = "error"
# reported_error = "AssertionError: max not supported for zero-dimension tensors!"
# devices = ["cpu"]
# ///
import torch
import torch.nn.functional as F

torch.manual_seed(0)


def shrink(image):
    return F.fractional_max_pool2d(image, 0, output_size=(3, 4))


torch.compile(shrink)(torch.randn(1, 2, 9, 9))
