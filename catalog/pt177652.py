# /// script
# [tool.compilewatch]
# title = "Under fallback_random, randn_like of a transposed tensor draws other numbers than eager"
# upstream = "pytorch/pytorch#177652"
# upstream_state = "open"
# labels = ["area: inductor", "area: random", "bot-triaged", "oncall: cpu inductor", "oncall: pt2"]
# reported_kind = "wrong"
# reported_error = "value"
# devices = ["cpu"]
# ///
import torch
import torch._inductor.config

torch._inductor.config.fallback_random = True


def noise_for(template):
    return torch.randn_like(template)


template = torch.ones(4, 7).T
torch.manual_seed(5)
got = torch.compile(noise_for)(template)
torch.manual_seed(5)  # check
torch.testing.assert_close(got, noise_for(template))  # check
