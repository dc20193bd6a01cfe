# /// script
# [tool.compilewatch]
# title = "A combo kernel of two sums names an undefined block size in its tensor descriptors"
# upstream = "pytorch/pytorch#185513"
# upstream_state = "closed"
# labels = ["area: inductor", "bot-triaged", "module: cuda", "module: inductor", "oncall: pt2", "triaged"]
# devices = ["cuda"]
# reported_kind = "error"
# reported_error = "CompilationError: NameError('R0_BLOCK is not defined')"
# unverified = true
# ///
import torch

torch.manual_seed(0)


def row_totals(narrow, wide):
    return narrow.sum(1), wide.sum(1)


options = {
    "combo_kernels": True,
    "combo_kernel_per_subkernel_blocks": False,
    "assume_aligned_inputs": True,
    "triton.use_tensor_descriptor": True,
}
narrow = torch.rand(1024, 128, device="cuda")
wide = torch.rand(1024, 256, device="cuda")
got = torch.compile(row_totals, options=options)(narrow, wide)
torch.testing.assert_close(got, row_totals(narrow, wide), rtol=1e-4, atol=1e-4)  # check
