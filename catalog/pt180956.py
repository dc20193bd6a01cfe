# /// script
# [tool.compilewatch]
# title = "Summing a flattened adaptive average pool reads every sample but the first from the wrong offset"
# upstream = "pytorch/pytorch#180956"
# upstream_state = "open"
# labels = ["area: inductor", "bot-triaged", "module: inductor", "oncall: pt2", "triage review", "triaged"]
# devices = ["cuda"]
# reported_kind = "wrong"
# ///
import torch
import torch.nn.functional as F

torch.manual_seed(0)


def pooled_total(images):
    return F.adaptive_avg_pool2d(images, (7, 7)).flatten(start_dim=1).sum(1)


# It takes several samples, over 1024 pooled values in each, and channels that are no multiple of 16.
images = torch.rand(3, 33, 8, 8, dtype=torch.float64, device="cuda")
got = torch.compile(pooled_total)(images)
torch.testing.assert_close(got, pooled_total(images))  # check
