# /// script
# [tool.compilewatch]
# title = "Two equal expressions, one under no_grad, come back as one shared tensor"
# upstream = "pytorch/pytorch#114344"
# upstream_state = "closed"
# labels = ["area: gradients", "module: aotdispatch", "module: pt2-dispatcher", "oncall: pt2", "triaged"]
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch

torch.manual_seed(0)


@torch.compile(backend="aot_eager")
def frozen_and_live(weights):
    with torch.no_grad():
        frozen = weights + 1
    live = weights + 1
    return frozen, live


frozen, live = frozen_and_live(torch.ones(10, requires_grad=True))
assert frozen is not live, "both outputs are the same tensor"  # check
assert (frozen.requires_grad, live.requires_grad) == (False, True)  # check
