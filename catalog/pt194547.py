# /// script
# [tool.compilewatch]
# title = "Sampling a Normal with a half mean and a float32 spread gives float32 only when compiled"
# upstream = "pytorch/pytorch#194547"
# upstream_state = "open"
# labels = ["area: inductor", "area: random", "bot-triaged", "module: decompositions", "module: distributions", "oncall: pt2", "triaged"]
# reported_kind = "wrong"
# reported_error = "dtype"
# devices = ["cpu"]
# ///
import torch
from torch.distributions import Normal

torch.manual_seed(0)


def draw(mean, spread):
    return Normal(mean, spread).sample()


mean = torch.zeros(8, dtype=torch.float16)
spread = torch.ones(8, dtype=torch.float32)
got = torch.compile(draw)(mean, spread)
assert got.dtype == draw(mean, spread).dtype, f"compiled sample is {got.dtype}"  # check
