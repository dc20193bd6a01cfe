# /// script
# [tool.compilewatch]
# title = "A failing assert on a tensor is dropped by Inductor"
# upstream = "pytorch/pytorch#147282"
# upstream_state = "closed"
# labels = ["area: dynamo", "area: inductor", "internal ramp-up task", "module: decompositions", "module: inductor", "oncall: pt2"]
# reported_version = "2.5.1"
# reported_kind = "missing_error"
# reported_error = "AssertionError: negative input"
# devices = ["cpu"]
# ///
import torch


@torch.compile
def root(values):
    assert (values >= 0).all(), "negative input"
    return values.sqrt()


try:
    root(torch.tensor([4.0, -9.0]))
except (AssertionError, RuntimeError):
    pass
else:
    raise SystemExit(1)  # check
