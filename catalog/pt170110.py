# /// script
# [tool.compilewatch]
# title = "Identical blocks are each compiled again when a submodule has a forward hook that takes keyword arguments"
# upstream = "pytorch/pytorch#170110"
# upstream_state = "closed"
# labels = ["area: dynamo", "area: recompiles", "dynamo-triage-dec2025", "module: dynamo", "oncall: pt2", "recompilations"]
# max_graphs = 1
# devices = ["cpu"]
# ///
import torch


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.squash = torch.nn.Tanh()
        self.squash.register_forward_hook(watch, with_kwargs=True)

    def forward(self, tokens):
        return tokens + self.squash(tokens)


def watch(module, args, kwargs, result):
    return result


blocks = [Block() for _ in range(3)]
for block in blocks:
    torch.compile(block, backend="eager")(torch.ones(4))
