# /// script
# [tool.compilewatch]
# title = "A forward that is replaced inside the compiled function is ignored, and the class's own forward runs"
# upstream = "pytorch/pytorch#167400"
# upstream_state = "open"
# labels = ["area: dynamo", "module: correctness (silent)", "module: dynamo", "oncall: pt2"]
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch


class Stage(torch.nn.Module):
    def forward(self, signal):
        return signal / 2


@torch.compile(backend="eager")
def run_amplified(stage, signal):
    stage.forward = lambda value: value * 10
    return stage(signal)


got = run_amplified(Stage(), torch.ones(2))
torch.testing.assert_close(got, torch.full((2,), 10.0))  # check
