# /// script
# [tool.compilewatch]
# title = "The Hessian of a function of a matrix's trace has a constant added to its entries"
# upstream = "pytorch/pytorch#190855"
# upstream_state = "open"
# labels = ["area: gradients", "area: inductor", "bot-triaged", "dynamo-functorch", "high priority", "module: aotdispatch", "module: correctness (silent)"]
# reported_version = "2.11.0"
# reported_kind = "wrong"
# reported_error = "value"
# devices = ["cpu"]
# ///
import torch


def resistance(matrix):
    ridge = matrix.trace() * torch.eye(2, dtype=matrix.dtype)
    return (1.0 / (matrix + ridge)).mean()


curvature = torch.func.hessian(resistance)
matrix = torch.tensor([[0.5, 1.5], [2.0, 0.25]], dtype=torch.float64)
got = torch.compile(curvature)(matrix)
torch.testing.assert_close(got, curvature(matrix))  # check
