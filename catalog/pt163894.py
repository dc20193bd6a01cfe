# /// script
# [tool.compilewatch]
# title = "Saving a nonzero result for the backward pass guards on its data-dependent stride"
# upstream = "pytorch/pytorch#163894"
# upstream_state = "closed"
# labels = ["area: dynamic shapes", "area: gradients", "area: inductor", "module: dynamic shapes", "module: pt2-dispatcher", "oncall: pt2", "topic: fuzzer"]
# reported_kind = "error"
# reported_error = "GuardOnDataDependentSymNode: data-dependent expression"
# devices = ["cpu"]
# ///
import torch
import torch._dynamo

torch._dynamo.config.capture_scalar_outputs = True
torch._dynamo.config.capture_dynamic_output_shape_ops = True


def scaled_coordinates(board, origin, scale):
    return origin / (origin + board.nonzero()) * scale


board = torch.tensor([[True, False, True], [False, True, False]])
origin = torch.tensor([[5, 7]])
scale = torch.tensor(2.0, requires_grad=True)
got = torch.compile(scaled_coordinates, fullgraph=True, dynamic=True)(board, origin, scale)
torch.testing.assert_close(got, scaled_coordinates(board, origin, scale))  # check
