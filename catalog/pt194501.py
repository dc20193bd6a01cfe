# /// script
# [tool.compilewatch]
# title = "A negative beta in smooth_l1_loss is rejected in eager but yields a number once compiled"
# upstream = "pytorch/pytorch#194501"
# upstream_state = "open"
# labels = ["area: inductor", "bot-triaged", "module: decompositions", "module: error checking", "oncall: pt2", "triaged"]
# reported_version = "2.15.0.dev20260821"
# reported_kind = "missing_error"
# reported_error = "RuntimeError: smooth_l1_loss does not support negative values for beta."
# devices = ["cpu"]
# ///
import torch

torch.manual_seed(0)


@torch.compile
def huber_like(prediction, label):
    return torch.nn.functional.smooth_l1_loss(prediction, label, beta=-1.0)


try:
    huber_like(torch.ones(1), torch.zeros(1))
except RuntimeError:
    pass
else:
    raise SystemExit(1)  # check
