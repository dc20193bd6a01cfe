# /// script
# [tool.compilewatch]
# title = "max-autotune records linalg.eigh into a CUDA graph, which that operation does not allow"
# upstream = "pytorch/pytorch#188355"
# upstream_state = "closed"
# labels = ["area: inductor", "bot-triaged", "has workaround", "module: cuda graphs", "module: inductor", "module: linear algebra"]
# devices = ["cuda"]
# reported_version = "2.14.0.dev20260624"
# reported_kind = "error"
# reported_error = "AcceleratorError: CUDA error: operation failed due to a previous error during capture"
# workaround = "Use mode=\"max-autotune-no-cudagraphs\"."
# ///
import torch

torch.manual_seed(0)


def spectrum(matrix):
    return torch.linalg.eigh(matrix + matrix.T).eigenvalues


matrix = torch.randn(8, 8, device="cuda")
fast = torch.compile(spectrum, mode="max-autotune")
# The first call warms up, the second records and the third replays.
for _ in range(3):
    got = fast(matrix).clone()
    torch.testing.assert_close(got, spectrum(matrix), rtol=1e-4, atol=1e-4)  # check
