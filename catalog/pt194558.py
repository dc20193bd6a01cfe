# /// script
# [tool.compilewatch]
# title = "Cropping with a negative pad just before a matrix product gives a buffer of negative size"
# upstream = "pytorch/pytorch#194558"
# upstream_state = "closed"
# labels = ["area: inductor", "bot-triaged", "module: inductor", "module: padding", "oncall: pt2", "triaged"]
# reported_kind = "error"
# reported_error = "ValueRangeError: Invalid ranges [0:-3]"
# devices = ["cpu"]
# ///
import torch
import torch.nn.functional as F

torch.manual_seed(0)


def crop_and_project(features, weight):
    return F.pad(features.relu(), (0, -2, 0, 0)) @ weight


features = torch.randn(3, 7)
weight = torch.randn(5, 4)
got = torch.compile(crop_and_project)(features, weight)
torch.testing.assert_close(got, crop_and_project(features, weight))  # check
