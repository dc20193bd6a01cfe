# /// script
# [tool.compilewatch]
# title = "A size assertion through aten._assert_tensor_metadata that holds in eager fails on fake tensors"
# upstream = "pytorch/pytorch#179883"
# upstream_state = "open"
# labels = ["area: dynamo", "bot-triaged", "module: fakeTensor", "module: pt2-dispatcher", "oncall: pt2", "triaged"]
# reported_kind = "error"
# devices = ["cpu"]
# ///
import torch


def checked_double(vector):
    torch.ops.aten._assert_tensor_metadata.default(vector, size=[6])
    return vector * 2


vector = torch.ones(6)
got = torch.compile(checked_double)(vector)
torch.testing.assert_close(got, checked_double(vector))  # check
