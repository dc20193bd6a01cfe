# /// script
# [tool.compilewatch]
# title = "Split-scan code generation fails on a cumsum of more than 128 steps over a broadcast sum"
# upstream = "pytorch/pytorch#180221"
# upstream_state = "open"
# labels = ["area: inductor", "bot-triaged", "module: inductor", "oncall: pt2", "triaged"]
# devices = ["cuda"]
# reported_kind = "error"
# reported_error = "TypeError: list indices must be integers or slices, not NoneType"
# ///
import torch

torch.manual_seed(0)


def running_total(steps, drift):
    return (steps + drift).cumsum(dim=1)


steps = torch.rand(1, 129, 64, device="cuda")
drift = torch.rand(64, device="cuda")
got = torch.compile(running_total)(steps, drift)
torch.testing.assert_close(got, running_total(steps, drift), rtol=1e-4, atol=1e-4)  # check
