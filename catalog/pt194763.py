# /// script
# [tool.compilewatch]
# title = "A method decorated with no_grad cannot be traced on an object that the compiled function has built"
# upstream = "pytorch/pytorch#194763"
# upstream_state = "closed"
# labels = ["area: dynamo", "area: recompiles", "bot-triaged", "module: dynamo", "oncall: pt2"]
# reported_kind = "error"
# reported_error = "Unsupported: Unexpected type in sourceless builder"
# devices = ["cpu"]
# ///
import torch


class Normaliser:
    @torch.no_grad()
    def apply(self, values):
        return values / values.sum()


@torch.compile(backend="eager", fullgraph=True)
def shares(values):
    return Normaliser().apply(values)


shares(torch.ones(4))
