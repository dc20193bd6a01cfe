# /// script
# [tool.compilewatch]
# title = "_scaled_mm fails to lower when one scale has no dimension and the other has one"
# upstream = "pytorch/pytorch#175206"
# upstream_state = "open"
# labels = ["area: inductor", "oncall: pt2"]
# devices = ["cuda"]
# reported_version = "2.9.1"
# reported_kind = "error"
# reported_error = "AssertionError"
# ///
import torch


def project(inputs, weights, input_scale, weight_scale):
    return torch._scaled_mm(inputs, weights.t(), input_scale, weight_scale, out_dtype=torch.float32)


# The report fails on an RTX 5090, and not on an RTX 4070. Its matrices are larger.
inputs = torch.full((256, 512), 2.0, device="cuda").to(torch.float8_e4m3fn)
weights = torch.full((512, 512), 0.5, device="cuda").to(torch.float8_e4m3fn)
scales = torch.tensor([0.5], device="cuda"), torch.tensor(0.25, device="cuda")
got = torch.compile(project, fullgraph=True)(inputs, weights, *scales)
torch.testing.assert_close(got, project(inputs, weights, *scales))  # check
