# /// script
# [tool.compilewatch]
# title = "The partitioner fails when backward changes a saved tensor that the forward also returns"
# upstream = "pytorch/pytorch#172956"
# upstream_state = "open"
# labels = ["area: gradients", "module: pt2-dispatcher", "oncall: pt2"]
# reported_kind = "error"
# devices = ["cpu"]
# ///
import torch


class Tally(torch.autograd.Function):
    @staticmethod
    def forward(ctx, values, totals):
        ctx.save_for_backward(totals)
        return values * 3

    @staticmethod
    def backward(ctx, upstream):
        ctx.saved_tensors[0].add_(upstream)
        return upstream * 3, None


def triple(values):
    totals = values.clone()
    return Tally.apply(values, totals).clone(), totals


values = torch.ones(8, requires_grad=True)
got = torch.compile(triple, backend="aot_eager_decomp_partition", fullgraph=True)(values)
torch.testing.assert_close(got, triple(values))  # check
