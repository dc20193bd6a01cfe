# /// script
# [tool.compilewatch]
# title = "The backward of an in-place autograd.Function is skipped when the caller discards its result"
# upstream = "pytorch/pytorch#184113"
# upstream_state = "closed"
# labels = ["area: dynamo", "area: gradients", "bot-triaged", "dynamo-autograd-function", "high priority", "module: correctness (silent)", "module: dynamo"]
# reported_version = "2.11.0"
# reported_kind = "wrong"
# reported_error = "gradient"
# devices = ["cpu"]
# ///
import torch


class Amplify(torch.autograd.Function):
    @staticmethod
    def forward(ctx, wave):
        ctx.mark_dirty(wave)
        return wave.mul_(5)

    @staticmethod
    def backward(ctx, upstream):
        return 5 * upstream


@torch.compile(backend="eager")
def loudness(source):
    wave = source + 1
    Amplify.apply(wave)
    return wave.sum()


source = torch.zeros(4, requires_grad=True)
loudness(source).backward()
torch.testing.assert_close(source.grad, torch.full((4,), 5.0))  # check
