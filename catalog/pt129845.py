# /// script
# [tool.compilewatch]
# title = "An autograd.Function with a generated vmap rule fails under vmap once compiled"
# upstream = "pytorch/pytorch#129845"
# upstream_state = "open"
# labels = ["area: dynamo", "area: gradients"]
# reported_kind = "error"
# reported_error = "RuntimeError: You tried to vmap over ApplyTemplate, but it does not have vmap support"
# devices = ["cpu"]
# ///
import torch


class Gain(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(level):
        return level * 4

    @staticmethod
    def setup_context(ctx, inputs, output):
        pass

    @staticmethod
    def backward(ctx, upstream):
        return upstream * 4


@torch.compile(backend="eager")
def amplify_rows(rows, shared):
    return torch.vmap(lambda row: Gain.apply(row) + Gain.apply(shared))(rows)


amplify_rows(torch.ones(2, 3, requires_grad=True), torch.ones(3, requires_grad=True)).sum().backward()
