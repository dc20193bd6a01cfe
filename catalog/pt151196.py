# /// script
# [tool.compilewatch]
# title = "vmap over jacfwd trips an internal assertion about inference mode while tracing"
# upstream = "pytorch/pytorch#151196"
# upstream_state = "open"
# labels = ["area: dynamo", "area: gradients", "oncall: pt2"]
# reported_kind = "error"
# reported_error = "RuntimeError: InferenceMode::is_enabled() && self.is_inference() INTERNAL ASSERT FAILED"
# devices = ["cpu"]
# ///
import torch
from torch.func import jacfwd, vmap


def fade(time, frame):
    return frame * time.cos()


torch.manual_seed(0)
torch.compile(vmap(jacfwd(fade)), backend="aot_eager")(torch.rand(4), torch.randn(4, 2, 3))
