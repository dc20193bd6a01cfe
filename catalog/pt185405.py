# /// script
# [tool.compilewatch]
# title = "The C++ batched-matmul template fails when its product is both returned and scaled"
# upstream = "pytorch/pytorch#185405"
# upstream_state = "closed"
# labels = ["area: inductor", "bot-triaged", "module: complex", "module: cpu", "module: crash", "module: inductor"]
# reported_kind = "error"
# reported_error = "AssertionError at indexer"
# devices = ["cpu"]
# tied_to = "cpu"
# ///
import torch


def similarities(left, right):
    raw = left @ right.transpose(-2, -1)
    return raw, raw * 0.25


torch.manual_seed(0)
left, right = torch.randn(2, 3, 4, 8), torch.randn(2, 3, 4, 8)
with torch.no_grad():
    torch.compile(similarities, options={"max_autotune": True, "max_autotune_gemm_backends": "CPP"})(
        left, right
    )
