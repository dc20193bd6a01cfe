# /// script
# [tool.compilewatch]
# title = "Returning a view taken under no_grad beside a loss makes the tracing of the backward fail"
# upstream = "pytorch/pytorch#173926"
# upstream_state = "open"
# labels = ["area: gradients", "module: aotdispatch", "module: pt2-dispatcher", "oncall: pt2"]
# reported_kind = "error"
# reported_error = "RuntimeError: of tensors does not require grad and does not have a grad_fn"
# devices = ["cpu"]
# ///
import torch


@torch.compile(backend="aot_eager")
def loss_and_snapshot(weight):
    activity = weight.tanh()
    with torch.no_grad():
        snapshot = activity.view(6)
    return activity.sum(), snapshot


loss, _ = loss_and_snapshot(torch.ones(2, 3, requires_grad=True))
loss.backward()
