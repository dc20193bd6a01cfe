# /// script
# [tool.compilewatch]
# title = "The Frobenius condition number of a matrix cannot be traced with symbolic sizes"
# upstream = "pytorch/pytorch#186028"
# upstream_state = "closed"
# labels = ["area: dynamic shapes", "bot-triaged", "module: dynamic shapes", "module: fakeTensor", "module: linear algebra", "module: pt2-dispatcher"]
# reported_kind = "error"
# reported_error = "Cannot call numel() on tensor with symbolic sizes/strides"
# devices = ["cpu"]
# ///
import torch


def conditioning(system):
    return torch.linalg.cond(system, "fro")


system = torch.eye(3) * 4 + 1
got = torch.compile(conditioning, backend="eager", dynamic=True)(system)
torch.testing.assert_close(got, conditioning(system))  # check
