# /// script
# [tool.compilewatch]
# title = "Softmax over a mask filled by advanced indexing breaks the C++ backend's outer-loop fusion"
# upstream = "pytorch/pytorch#196570"
# upstream_state = "open"
# labels = ["area: inductor", "bot-triaged", "module: cpu", "module: inductor", "oncall: pt2", "release triage"]
# reported_version = "2.14.0"
# reported_kind = "error"
# reported_error = "KeyError: 'buf1'"
# devices = ["cpu"]
# tied_to = "cpu"
# ///
import torch

torch.manual_seed(0)


def masked_weights(logits):
    positions = torch.arange(8)
    penalty = torch.full((8, 8), -500.0)
    penalty[positions[None, :], positions[:, None]] = 0
    return (logits + penalty).softmax(-1)


logits = torch.randn(8, 8)
got = torch.compile(masked_weights)(logits)
torch.testing.assert_close(got, masked_weights(logits))  # check
