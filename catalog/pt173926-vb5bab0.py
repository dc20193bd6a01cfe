# /// script
# [tool.compilewatch]
# title = "Gradients flow through a view that was made under no_grad, if its base is a changed input"
# parent = "pt173926"
# labels = ["area: gradients", "area: inductor"]
# reported_version = "2.16.0"
# reported_kind = "wrong"
# reported_error = "gradient"
# devices = ["cpu"]
# ///
import torch


def squash(values):
    values.tanh_()
    with torch.no_grad():
        flat = values.view(6)
    return flat, values.sum()


def gradient(function):
    leaf = torch.ones(2, 3, requires_grad=True)
    flat, total = function(leaf.clone())
    ((flat * 5).sum() + total).backward()
    return leaf.grad


got = gradient(torch.compile(squash, backend="aot_eager"))
torch.testing.assert_close(got, gradient(squash))  # check
