# /// script
# [tool.compilewatch]
# title = "What a Triton kernel leaves unwritten in a slice with an offset is read from beyond the buffer"
# upstream = "pytorch/pytorch#192226"
# upstream_state = "closed"
# labels = ["area: inductor", "bot-triaged", "high priority", "module: correctness (silent)", "module: inductor", "module: user triton"]
# devices = ["cuda"]
# tied_to = "cuda"
# reported_kind = "wrong"
# reported_error = "value"
# unverified = true
# ///
import torch
import triton
import triton.language as tl


@triton.jit
def score_labelled(labels, losses):
    row = tl.program_id(0)
    label = tl.load(labels + row)
    if label < 0:
        return
    tl.store(losses + row, label * 0.5)


def score_second_half(labels):
    # Not zeros, which stray memory is likely to hold as well.
    losses = torch.full((256,), 7.0, device=labels.device)
    half = losses[128:]
    score_labelled[(128,)](labels, half)
    return half


labels = torch.arange(128, device="cuda")
labels[::2] = -100
got = torch.compile(score_second_half)(labels)
torch.testing.assert_close(got, torch.where(labels < 0, 7.0, labels * 0.5))  # check
