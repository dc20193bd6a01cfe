# /// script
# [tool.compilewatch]
# title = "The cudagraphs backend cannot record a graph with more than 16 calls of cond"
# upstream = "pytorch/pytorch#187893"
# upstream_state = "closed"
# labels = ["area: higher-order", "bot-triaged", "module: crash", "module: cuda", "module: cuda graphs", "module: higher order operators"]
# devices = ["cuda"]
# reported_version = "2.12.0"
# reported_kind = "error"
# unverified = true
# ///
import torch


def walk(position, upward):
    # Each cond takes two streams from a pool of 32, so the recording's own stream comes round again.
    for _ in range(18):
        position = torch.cond(upward, lambda p: p + 2, lambda p: p * 0.5, (position,))
    return position


start, upward = torch.zeros(8, 8, device="cuda"), torch.tensor(True, device="cuda")
got = torch.compile(walk, backend="cudagraphs", fullgraph=True)(start, upward)
torch.testing.assert_close(got, start + 36)  # check
