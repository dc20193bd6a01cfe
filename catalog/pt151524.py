# /// script
# [tool.compilewatch]
# title = "Under fallback_random, an unused random draw is removed, which shifts the draws after it"
# upstream = "pytorch/pytorch#151524"
# upstream_state = "open"
# labels = ["area: inductor", "area: random", "oncall: pt2"]
# reported_kind = "wrong"
# reported_error = "value"
# devices = ["cpu"]
# ///
import torch
import torch._inductor.config

torch._inductor.config.fallback_random = True


def second_draw():
    torch.rand(3)
    return torch.rand(3)


torch.manual_seed(7)
got = torch.compile(second_draw)()
torch.manual_seed(7)  # check
torch.testing.assert_close(got, second_draw())  # check
