# /// script
# [tool.compilewatch]
# title = "isclose on boolean tensors derived from a constant hands sympy a comparison it refuses"
# upstream = "pytorch/pytorch#188231"
# upstream_state = "open"
# labels = ["area: inductor", "bot-triaged", "module: crash", "module: inductor", "oncall: pt2", "triaged"]
# reported_kind = "error"
# reported_error = "TypeError: A Boolean argument can only be used in Eq and Ne"
# devices = ["cpu"]
# ///
import torch


def flags_agree():
    flags = torch.full((3, 5, 4), 0.75).any(-1)
    return torch.isclose(torch.where(flags, flags, flags), flags)


got = torch.compile(flags_agree)()
torch.testing.assert_close(got, flags_agree())  # check
