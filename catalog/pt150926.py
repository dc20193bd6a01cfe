# /// script
# [tool.compilewatch]
# title = "Strict export captures an empty graph from a module on which compile() has been called"
# upstream = "pytorch/pytorch#150926"
# upstream_state = "open"
# labels = ["area: dynamo", "area: export", "oncall: pt2"]
# reported_kind = "error"
# reported_error = "AssertionError at produce_matching"
# devices = ["cpu"]
# ///
import torch


class Gate(torch.nn.Module):
    def forward(self, signal):
        return signal * signal.sigmoid()


gate = Gate()
gate.compile(backend="eager")
torch.export.export(gate, (torch.arange(4.0),), strict=True)
