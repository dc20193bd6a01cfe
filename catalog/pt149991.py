# /// script
# [tool.compilewatch]
# title = "isinstance ignores the metaclass check of nn.Buffer and says that a buffer is not one"
# upstream = "pytorch/pytorch#149991"
# upstream_state = "open"
# labels = ["area: dynamo", "oncall: pt2"]
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch


def double_buffers(state):
    return state * (2 if isinstance(state, torch.nn.Buffer) else 1)


state = torch.nn.Buffer(torch.arange(3.0))
got = torch.compile(double_buffers, backend="eager")(state)
torch.testing.assert_close(got, double_buffers(state))  # check
