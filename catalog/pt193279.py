# /// script
# [tool.compilewatch]
# title = "Under torch.func.grad, an autograd.Function's own backward is dropped and its forward is differentiated instead"
# upstream = "pytorch/pytorch#193279"
# upstream_state = "closed"
# labels = ["area: dynamo", "area: gradients", "high priority", "module: aotdispatch", "module: pt2-dispatcher", "oncall: pt2", "triaged"]
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch


class StraightThrough(torch.autograd.Function):
    @staticmethod
    def forward(values):
        return values.tanh()

    @staticmethod
    def setup_context(ctx, inputs, output):
        pass

    @staticmethod
    def backward(ctx, upstream):
        return upstream * 1


slope = torch.func.grad(lambda values: StraightThrough.apply(values).sum())
values = torch.tensor([-2.0, 1.0, 3.0])
got = torch.compile(slope, backend="eager")(values)
torch.testing.assert_close(got, slope(values))  # check
