# /// script
# [tool.compilewatch]
# title = "A forward pre-hook on the compiled module itself is compiled as a graph of its own"
# upstream = "pytorch/pytorch#117584"
# upstream_state = "open"
# labels = ["area: dynamo", "area: recompiles"]
# max_graphs = 1
# devices = ["cpu"]
# ///
import torch


class Readout(torch.nn.Module):
    def forward(self, signal):
        return signal.sum(0)


def centre(module, args):
    return (args[0] - 0.5,)


readout = Readout()
readout.register_forward_pre_hook(centre)
torch.compile(readout, backend="eager")(torch.ones(2, 3))
