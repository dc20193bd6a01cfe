# /// script
# [tool.compilewatch]
# title = "Attention fusion normalises over the last axis whichever axis the softmax names"
# upstream = "pytorch/pytorch#196468"
# upstream_state = "open"
# labels = ["area: inductor", "bot-triaged", "high priority", "module: correctness (silent)", "module: inductor", "module: sdpa"]
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch
import torch.nn.functional as F

torch.manual_seed(0)


def attend_across_batch(query, key, value):
    logits = (query @ key.transpose(-2, -1)) / 4.0
    return F.dropout(logits.softmax(dim=0), 0.1, training=False) @ value


query = torch.randn(3, 2, 4, 8)
key, value = torch.randn(3, 2, 5, 8), torch.randn(3, 2, 5, 8)
got = torch.compile(attend_across_batch)(query, key, value)
torch.testing.assert_close(got, attend_across_batch(query, key, value))  # check
