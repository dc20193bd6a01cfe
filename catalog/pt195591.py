# /// script
# [tool.compilewatch]
# title = "Attention fusion takes the reciprocal of a zero temperature in Python and aborts the compile"
# upstream = "pytorch/pytorch#195591"
# upstream_state = "open"
# labels = ["area: inductor", "bot-triaged", "module: inductor", "oncall: pt2", "topic: fuzzer", "triaged"]
# reported_kind = "error"
# reported_error = "ZeroDivisionError: float division by zero"
# devices = ["cpu"]
# ///
import torch

torch.manual_seed(0)


def attend(query, key, value):
    logits = (query @ key.transpose(-2, -1)).div(0.0)
    return logits.softmax(-1) @ value


query, key, value = (torch.rand(2, 2, 6, 4) for _ in range(3))
torch.compile(attend)(query, key, value)
