# /// script
# [tool.compilewatch]
# title = "Vectorised float64 acosh squares its argument and overflows to infinity where eager is finite"
# upstream = "pytorch/pytorch#198134"
# upstream_state = "open"
# labels = ["area: inductor", "bot-triaged", "module: correctness (silent)", "module: cpu", "module: inductor", "module: sleef"]
# reported_version = "2.14.0"
# reported_kind = "wrong"
# devices = ["cpu"]
# tied_to = "cpu"
# ///
import torch


def rapidity(gamma):
    return gamma.acosh()


gamma = torch.logspace(160, 300, 32, dtype=torch.float64)
got = torch.compile(rapidity)(gamma)
torch.testing.assert_close(got, rapidity(gamma))  # check
