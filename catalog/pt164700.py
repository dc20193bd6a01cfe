# /// script
# [tool.compilewatch]
# title = "Slicing the last column of one cat into another makes the Triton kernel broadcast a constant index"
# upstream = "pytorch/pytorch#164700"
# upstream_state = "closed"
# labels = ["area: inductor", "module: inductor", "oncall: pt2", "triaged"]
# devices = ["cuda"]
# reported_kind = "error"
# reported_error = "CompilationError: 'constexpr_type' object has no attribute 'is_block'"
# unverified = true
# ///
import torch

WIDTH = 2048


def windows(ends, newest):
    rolled = torch.cat((ends[:, 1:], newest.unsqueeze(1) + 32 * WIDTH), 1)
    column = torch.cat((ends[:, 1:].unsqueeze(2), rolled[:, -1:].unsqueeze(2)), 1)
    behind = torch.arange(-WIDTH, 0, device=ends.device)
    return (column + behind.view(1, 1, WIDTH)).reshape(1, -1)


ends = torch.arange(32, device="cuda").view(1, 32)
newest = torch.tensor([7], dtype=torch.int32, device="cuda")
got = torch.compile(windows)(ends, newest)
torch.testing.assert_close(got, windows(ends, newest))  # check
