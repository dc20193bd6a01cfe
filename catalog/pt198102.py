# /// script
# [tool.compilewatch]
# title = "Writing through an unfold view whose windows leave gaps zeroes the elements in the gaps"
# upstream = "pytorch/pytorch#198102"
# upstream_state = "open"
# labels = ["area: inductor", "bot-triaged", "module: correctness (silent)", "module: functionalization", "module: pt2-dispatcher", "oncall: pt2"]
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch


def bump_windows(samples):
    samples.unfold(0, 2, 4).add_(100)
    return samples


got = torch.compile(bump_windows, backend="aot_eager")(torch.arange(1, 11))
torch.testing.assert_close(got, bump_windows(torch.arange(1, 11)))  # check
