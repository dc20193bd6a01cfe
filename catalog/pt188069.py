# /// script
# [tool.compilewatch]
# title = "Autotuning a bmm of two tensors reuses a kernel that was made for a bmm of one tensor with itself"
# upstream = "pytorch/pytorch#188069"
# upstream_state = "closed"
# labels = ["area: inductor", "bot-triaged", "matrix multiplication", "module: crash", "module: inductor", "oncall: pt2"]
# devices = ["cuda"]
# reported_kind = "error"
# reported_error = "TypeError: too many positional arguments"
# unverified = true
# ///
import torch

torch.manual_seed(0)


def self_similarity(rows):
    return torch.einsum("bik,bjk->bij", rows, rows)


def cross_similarity(rows, others):
    return torch.einsum("bik,bjk->bij", rows, others)


rows = torch.rand(2, 128, 128, device="cuda")
others = torch.rand(2, 128, 128, device="cuda")
# The first compilation leaves kernels with one input behind. The second has the same sizes and strides.
torch.compile(self_similarity, mode="max-autotune-no-cudagraphs")(rows)
got = torch.compile(cross_similarity, mode="max-autotune-no-cudagraphs")(rows, others)
torch.testing.assert_close(got, cross_similarity(rows, others), rtol=1e-4, atol=1e-4)  # check
