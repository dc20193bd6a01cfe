# /// script
# [tool.compilewatch]
# title = "Under torch.func.jvp, an autograd.Function's own jvp rule is dropped and its forward is differentiated"
# upstream = "pytorch/pytorch#192985"
# upstream_state = "open"
# labels = ["area: dynamo", "area: gradients", "bot-triaged", "dynamo-autograd-function", "dynamo-functorch", "module: correctness (silent)", "module: dynamo"]
# reported_kind = "wrong"
# reported_error = "value"
# devices = ["cpu"]
# ///
import torch


class RoundThrough(torch.autograd.Function):
    @staticmethod
    def forward(level):
        return level.round()

    @staticmethod
    def setup_context(ctx, inputs, output):
        pass

    @staticmethod
    def jvp(ctx, change):
        return change.clone()


def response(level, change):
    _, tangent = torch.func.jvp(RoundThrough.apply, (level,), (change,))
    return tangent


change = torch.tensor([1.0, 2.0, 3.0])
got = torch.compile(response, backend="eager")(torch.tensor([0.3, 1.6, -2.2]), change)
torch.testing.assert_close(got, change)  # check
