# /// script
# [tool.compilewatch]
# title = "bmm with out_dtype trips an assertion of the Triton template's autotuning, even with max-autotune off"
# upstream = "pytorch/pytorch#165892"
# upstream_state = "closed"
# labels = ["area: inductor", "high priority", "module: inductor", "module: regression", "oncall: pt2"]
# devices = ["cuda"]
# tied_to = "cuda"
# reported_version = "2.9"
# reported_kind = "error"
# reported_error = "AssertionError: out_dtype is not supported for Triton"
# unverified = true
# ///
import torch

torch.manual_seed(0)


def wide_product(left, right):
    return torch.bmm(left, right, out_dtype=torch.float32)


left = torch.rand(1, 1024, 1024, dtype=torch.float16, device="cuda")
right = torch.rand(1, 1024, 1024, dtype=torch.float16, device="cuda")
got = torch.compile(wide_product)(left, right)
torch.testing.assert_close(got, wide_product(left, right), rtol=1e-3, atol=1e-3)  # check
