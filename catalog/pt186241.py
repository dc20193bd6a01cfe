# /// script
# [tool.compilewatch]
# title = "With tensor descriptors, the mix-order reduction in an RMS norm's backward never leaves its first tile"
# upstream = "pytorch/pytorch#186241"
# upstream_state = "closed"
# labels = ["area: gradients", "area: inductor", "bot-triaged", "has workaround", "high priority", "module: correctness (silent)", "module: crash"]
# devices = ["cuda"]
# reported_kind = "wrong"
# ///
import torch

torch.manual_seed(0)


def normalise(rows, gain):
    wide = rows.float()
    inverse_rms = (wide.square().sum(1) / wide.size(1) + 1e-5).rsqrt()
    return (wide * inverse_rms.unsqueeze(1) * gain).to(rows.dtype)


options = {"split_reductions": False, "assume_aligned_inputs": True, "triton.use_tensor_descriptor": True}
# The report has a million rows. This many are enough for Inductor to choose a mix-order reduction.
rows = torch.randn(40000, 256, dtype=torch.bfloat16, device="cuda", requires_grad=True)
gain = torch.randn(256, dtype=torch.bfloat16, device="cuda", requires_grad=True)
upstream = torch.randn_like(rows)
got = torch.autograd.grad(torch.compile(normalise, options=options)(rows, gain), (rows, gain), upstream)
expected = torch.autograd.grad(normalise(rows, gain), (rows, gain), upstream)  # check
torch.testing.assert_close(got, expected, rtol=2e-2, atol=2e-2)  # check
