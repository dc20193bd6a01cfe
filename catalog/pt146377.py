# /// script
# [tool.compilewatch]
# title = "With dynamic shapes, flex_attention gives a wrong gradient for keys that are a slice of a longer tensor"
# upstream = "pytorch/pytorch#146377"
# upstream_state = "closed"
# labels = ["area: dynamic shapes", "area: gradients", "area: higher-order", "area: inductor", "high priority", "module: correctness (silent)", "module: dynamic shapes", "module: flex attention", "module: inductor"]
# devices = ["cuda"]
# tied_to = "cuda"
# reported_version = "2.6.0"
# reported_kind = "wrong"
# reported_error = "gradient"
# workaround = "Clone the sliced keys."
# unverified = true
# ///
import torch
from torch.nn.attention.flex_attention import flex_attention

torch.manual_seed(0)
queries, keys, values = (torch.randn(1, 2, 1024, 64, device="cuda", requires_grad=True) for _ in range(3))


def key_gradient(attend):
    mixed = attend(queries, keys[:, :, :896], values[:, :, :896])
    return torch.autograd.grad(mixed.sum(), keys)[0]


fast = torch.compile(flex_attention)
# After a call at the full length, the shorter keys are compiled with a dynamic one.
fast(queries, keys, values)
got = key_gradient(fast)
torch.testing.assert_close(got, key_gradient(flex_attention), rtol=1e-2, atol=1e-2)  # check
