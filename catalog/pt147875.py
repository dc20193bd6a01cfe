# /// script
# [tool.compilewatch]
# title = "A cast to float8_e8m0fnu and back does not compile"
# upstream = "pytorch/pytorch#147875"
# upstream_state = "closed"
# labels = ["area: inductor", "module: inductor", "oncall: pt2", "triaged"]
# devices = ["cuda"]
# reported_kind = "error"
# unverified = true
# ///
import torch

torch.manual_seed(0)


def to_power_of_two(scales):
    return scales.to(torch.float8_e8m0fnu).to(scales.dtype)


scales = torch.rand(16, 16, device="cuda") + 0.25
got = torch.compile(to_power_of_two, fullgraph=True)(scales)
torch.testing.assert_close(got, to_power_of_two(scales))  # check
