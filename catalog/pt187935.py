# /// script
# [tool.compilewatch]
# title = "signbit calls a float64 negative zero positive in a Triton kernel"
# upstream = "pytorch/pytorch#187935"
# upstream_state = "closed"
# labels = ["area: inductor", "bot-triaged", "high priority", "module: correctness (silent)", "module: cuda", "module: inductor"]
# devices = ["cuda"]
# reported_version = "2.14.0.dev20260621"
# reported_kind = "wrong"
# ///
import torch


def is_negative(values):
    return values.signbit()


values = torch.tensor([-0.0, 0.0, -3.0, 3.0], dtype=torch.float64, device="cuda")
got = torch.compile(is_negative, fullgraph=True)(values)
torch.testing.assert_close(got, is_negative(values))  # check
