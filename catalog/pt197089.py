# /// script
# [tool.compilewatch]
# title = "std of huge float32 values overflows because it accumulates in float32 where eager uses double"
# upstream = "pytorch/pytorch#197089"
# upstream_state = "open"
# labels = ["area: inductor", "bot-triaged", "module: correctness (silent)", "module: cpu", "module: inductor", "module: NaNs and Infs"]
# reported_version = "2.14.0"
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch


def spread(samples):
    return samples.std()


samples = torch.linspace(-3e30, 3e30, 24)
got = torch.compile(spread)(samples)
torch.testing.assert_close(got, spread(samples))  # check
