# /// script
# [tool.compilewatch]
# title = "A submodule shadowed through the instance's __dict__ is ignored, and the compiled module keeps calling the old one"
# upstream = "pytorch/pytorch#197859"
# upstream_state = "open"
# labels = ["area: dynamo", "bot-triaged", "dynamo-triaged", "module: correctness (silent)", "module: dynamo", "module: guards"]
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.activation = torch.nn.ReLU()

    def forward(self, signal):
        return self.activation(signal)


block = Block()
signal = torch.tensor([-2.0, 0.5, 3.0])
fast = torch.compile(block)
fast(signal)
# Plain assignment goes through Module.__setattr__ and is noticed.
object.__setattr__(block, "activation", torch.nn.Tanh())
got = fast(signal)
torch.testing.assert_close(got, block(signal))  # check
