# /// script
# [tool.compilewatch]
# title = "Dropping the last row of a nonzero result fails on its data-dependent length"
# upstream = "pytorch/pytorch#161393"
# upstream_state = "open"
# labels = ["area: dynamic shapes"]
# reported_kind = "error"
# reported_error = "GuardOnDataDependentSymNode: Could not guard on data-dependent expression"
# devices = ["cpu"]
# ///
import torch
import torch._dynamo

torch._dynamo.config.capture_scalar_outputs = True
torch._dynamo.config.capture_dynamic_output_shape_ops = True


def all_hits_but_last(board):
    return torch.nonzero(board)[:-1]


board = torch.tensor([[1, 0, 2], [0, 3, 4]])
got = torch.compile(all_hits_but_last, fullgraph=True)(board)
torch.testing.assert_close(got, all_hits_but_last(board))  # check
