# /// script
# [tool.compilewatch]
# title = "The optional split normalisation pass forgets that the last piece may be shorter"
# upstream = "pytorch/pytorch#197080"
# upstream_state = "open"
# labels = ["area: inductor", "bot-triaged", "module: inductor", "oncall: pt2", "release triage", "triaged"]
# reported_kind = "error"
# reported_error = "ValueError: Split sizes add up to 12 but got the tensor's size of 10"
# devices = ["cpu"]
# ///
import torch

torch.manual_seed(0)


def batches(samples):
    return samples.split(3, dim=1)


samples = torch.randn(4, 10)
options = {"post_grad_fusion_options": {"normalization_aten_pass": {}}}
got = torch.compile(batches, options=options)(samples)
torch.testing.assert_close(got, batches(samples))  # check
