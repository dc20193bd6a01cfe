# /// script
# [tool.compilewatch]
# title = "An int64 arange times a large constant is computed in 32 bits and wraps around"
# upstream = "pytorch/pytorch#183901"
# upstream_state = "open"
# labels = ["area: inductor", "bot-triaged", "module: correctness (silent)", "module: cuda", "module: inductor", "module: int overflow"]
# devices = ["cuda"]
# reported_version = "2.12.0.dev20260407"
# reported_kind = "wrong"
# ///
import torch


def offsets(like):
    stride = torch.tensor([2_000_000_000], dtype=torch.int64, device=like.device)
    return torch.arange(0, 6, dtype=torch.int64, device=like.device) * stride


like = torch.zeros(1, device="cuda")
got = torch.compile(offsets)(like)
torch.testing.assert_close(got, offsets(like))  # check
