# /// script
# [tool.compilewatch]
# title = "bernoulli is decomposed even under fallback_random, so it draws other outcomes than eager"
# upstream = "pytorch/pytorch#188074"
# upstream_state = "closed"
# labels = ["area: inductor", "area: random", "bot-triaged", "module: correctness (silent)", "module: determinism", "module: dynamo", "module: nn"]
# reported_kind = "wrong"
# reported_error = "value"
# devices = ["cpu"]
# ///
import torch
import torch._inductor.config

torch._inductor.config.fallback_random = True


def fire(rates):
    return rates.bernoulli()


rates = torch.linspace(0.3, 0.7, 32, dtype=torch.float64)
torch.manual_seed(4)
got = torch.compile(fire)(rates)
torch.manual_seed(4)  # check
torch.testing.assert_close(got, fire(rates))  # check
