# /// script
# [tool.compilewatch]
# title = "A scan whose carry comes from a sigmoid is refused as aliasing once it needs a gradient"
# upstream = "pytorch/pytorch#195977"
# upstream_state = "open"
# labels = ["area: gradients", "area: higher-order", "area: inductor", "bot-triaged", "module: higher order operators", "module: pt2-dispatcher", "oncall: pt2"]
# reported_kind = "error"
# reported_error = "RuntimeError: scan might be aliasing the input or the output"
# devices = ["cpu"]
# ///
import torch
from torch._higher_order_ops.scan import scan


def remember(mixing, start, sequence):
    def step(memory, item):
        memory = torch.sigmoid(memory @ mixing + item)
        return memory, memory.clone()

    return scan(step, start, sequence)[1]


torch.manual_seed(0)
args = torch.randn(3, 3, requires_grad=True), torch.zeros(2, 3), torch.randn(4, 2, 3)
got = torch.compile(remember, fullgraph=True)(*args)
torch.testing.assert_close(got, remember(*args))  # check
