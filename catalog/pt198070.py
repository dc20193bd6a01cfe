# /// script
# [tool.compilewatch]
# title = "A captured float is assumed to equal itself, so a self-comparison never detects NaN"
# upstream = "pytorch/pytorch#198070"
# upstream_state = "open"
# labels = ["area: dynamic shapes", "area: dynamo", "bot-triaged", "module: correctness (silent)", "module: dynamic shapes", "module: NaNs and Infs", "oncall: pt2"]
# reported_version = "2.14.0"
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch
import torch._dynamo

torch._dynamo.config.capture_scalar_outputs = True


def tally(counts, reading):
    level = reading.item()
    missing = level != level
    return counts - 1 if missing else counts + 1


got = torch.compile(tally, backend="eager")(torch.zeros(3), torch.tensor(float("nan")))
torch.testing.assert_close(got, torch.full((3,), -1.0))  # check
