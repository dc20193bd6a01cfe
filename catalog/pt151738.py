# /// script
# [tool.compilewatch]
# title = "The Triton kernel for a cummin over a single element uses an index that it never defines"
# upstream = "pytorch/pytorch#151738"
# upstream_state = "closed"
# labels = ["area: inductor", "high priority", "module: inductor", "oncall: pt2", "triaged"]
# devices = ["cuda"]
# reported_kind = "error"
# reported_error = "CompilationError: NameError('rindex is not defined')"
# unverified = true
# ///
import torch


def lowest_so_far(real, imaginary):
    magnitude = torch.complex(real, imaginary).prod(-1)[None].abs()
    return magnitude.cummin(0).indices


real = torch.linspace(0.5, 2.5, 5, device="cuda")
imaginary = torch.linspace(-1.0, 1.0, 5, device="cuda")
got = torch.compile(lowest_so_far)(real, imaginary)
torch.testing.assert_close(got, lowest_so_far(real, imaginary))  # check
