# /// script
# [tool.compilewatch]
# title = "A split sum over every second element stores through a tensor descriptor whose block is too small"
# upstream = "pytorch/pytorch#190363"
# upstream_state = "open"
# labels = ["area: inductor", "bot-triaged", "module: crash", "module: inductor", "oncall: pt2", "triaged"]
# devices = ["cuda"]
# reported_kind = "error"
# unverified = true
# ///
import torch

torch.manual_seed(0)


def total(samples):
    return samples.sum(-1)


options = {"assume_aligned_inputs": True, "triton.use_tensor_descriptor": True}
left_channel = torch.rand(1, 2**21, device="cuda")[:, ::2]
# Triton asks for at least 16 bytes in the block's last dimension, and gets 4.
got = torch.compile(total, fullgraph=True, options=options)(left_channel)
torch.testing.assert_close(got, total(left_channel), rtol=1e-4, atol=1e-4)  # check
