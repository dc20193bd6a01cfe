# /// script
# [tool.compilewatch]
# title = "Storing a bfloat16 scalar into a float32 element fails to lower select_scatter"
# upstream = "pytorch/pytorch#112411"
# upstream_state = "closed"
# labels = ["area: inductor", "module: inductor", "oncall: pt2", "triaged"]
# devices = ["cpu", "cuda"]
# reported_kind = "error"
# reported_error = "AssertionError at select_scatter"
# ///
import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@torch.compile(fullgraph=True)
def record_peak(samples, peaks):
    peaks[0] = samples.abs().max().to(samples.dtype)


torch.manual_seed(0)
record_peak(torch.rand(16, 16, dtype=torch.bfloat16, device=DEVICE), torch.rand(16, device=DEVICE))
