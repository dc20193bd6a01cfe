# /// script
# [tool.compilewatch]
# title = "Some of max-autotune's Triton kernels for a 3 by 3 convolution compute wrong values"
# upstream = "pytorch/pytorch#173068"
# upstream_state = "open"
# labels = ["area: inductor", "oncall: pt2"]
# devices = ["cuda"]
# reported_kind = "error"
# reported_error = "AssertionError: Incorrect result from choice TritonTemplateCaller"
# ///
import torch
import torch.nn.functional as F
from torch._inductor import select_algorithm

torch.manual_seed(0)
torch.backends.cudnn.allow_tf32 = False
# A wrong kernel may lose the timing and go unseen, so have the autotuner check each one's result.
select_algorithm.VERIFY.update(rtol=1e-3, atol=1e-3)


def features(images, filters, bias):
    return F.conv2d(images + 1, filters, bias, stride=(2, 3), padding=(4, 5))


images = torch.randn(2, 33, 34, 41, device="cuda")
filters = torch.randn(34, 33, 3, 3, device="cuda")
bias = torch.randn(34, device="cuda")
got = torch.compile(features, options={"max_autotune": True})(images, filters, bias)
torch.testing.assert_close(got, features(images, filters, bias), rtol=1e-3, atol=1e-3)  # check
