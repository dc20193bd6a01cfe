# /// script
# [tool.compilewatch]
# title = "A function that forks to a side stream and joins it again cannot be recorded under reduce-overhead"
# upstream = "pytorch/pytorch#180396"
# upstream_state = "closed"
# labels = ["area: inductor", "bot-triaged", "module: compiled streams", "module: cuda graphs", "module: inductor", "oncall: pt2"]
# devices = ["cuda"]
# tied_to = "cuda"
# reported_kind = "error"
# reported_error = "AcceleratorError: CUDA error: operation not permitted"
# unverified = true
# ///
import torch

torch.manual_seed(0)
side = torch.cuda.Stream()
forked, joined = torch.cuda.Event(), torch.cuda.Event()


def overlap(work, bias):
    forked.record()
    with torch.cuda.stream(side):
        forked.wait()
        tripled = work * 3
        joined.record()
    joined.wait()
    return tripled - bias


work, bias = torch.randn(256, 256, device="cuda"), torch.randn(256, 256, device="cuda")
fast = torch.compile(overlap, mode="reduce-overhead")
# The first call warms up and the second records.
for _ in range(2):
    got = fast(work, bias).clone()
    torch.testing.assert_close(got, work * 3 - bias)  # check
