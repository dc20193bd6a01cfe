# /// script
# [tool.compilewatch]
# title = "An output reshaped with unsqueeze_ comes back as a view, which autograd then forbids changing in place"
# upstream = "pytorch/pytorch#90507"
# labels = ["area: gradients"]
# upstream_state = "open"
# reported_kind = "error"
# reported_error = "RuntimeError: Output 0 of CompiledFunctionBackward is a view and is being modified inplace. This view was created inside a custom Function (or because an input was returned as-is) and the autograd logic to handle view+inplace would override the custom backward associated with the custom Function, leading to incorrect gradients. This behavior is forbidden. You can fix this by cloning the output of the custom Function."
# devices = ["cpu"]
# ///
import torch


@torch.compile(backend="aot_eager")
def as_batch(sample):
    shifted = sample + 1
    shifted.unsqueeze_(0)
    return shifted


batch = as_batch(torch.zeros(3, requires_grad=True))
batch.add_(4)
torch.testing.assert_close(batch, torch.full((1, 3), 5.0))  # check
