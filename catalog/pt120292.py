# /// script
# [tool.compilewatch]
# title = "rrelu in training mode on a tensor attribute fails to compile"
# upstream = "pytorch/pytorch#120292"
# upstream_state = "closed"
# labels = ["area: inductor", "area: random", "module: functionalization", "module: pt2-dispatcher", "oncall: pt2", "triaged"]
# reported_version = "2.3.0.dev20240220"
# reported_kind = "error"
# reported_error = "AssertionError at assert_functional_graph"
# devices = ["cpu"]
# ///
import torch


class NoisyLeak(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.values = torch.rand(9)

    def forward(self):
        return torch.nn.functional.rrelu(self.values, training=True)


torch.manual_seed(0)
torch.compile(NoisyLeak())()
