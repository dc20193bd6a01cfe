# /// script
# [tool.compilewatch]
# title = "One output of a compiled function has no gradient with respect to another from which it was computed"
# upstream = "pytorch/pytorch#132929"
# upstream_state = "open"
# labels = ["area: gradients"]
# reported_kind = "error"
# reported_error = "RuntimeError: appears to not have been used in the graph"
# devices = ["cpu"]
# ///
import torch


@torch.compile(backend="aot_eager")
def encode_and_score(weight):
    code = weight.exp()
    return code, (3 * code).sum()


code, score = encode_and_score(torch.zeros(4, requires_grad=True))
(saliency,) = torch.autograd.grad(score, code)
torch.testing.assert_close(saliency, torch.full((4,), 3.0))  # check
