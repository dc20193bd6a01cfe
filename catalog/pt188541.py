# /// script
# [tool.compilewatch]
# title = "logsigmoid flushes its subnormal negative results to positive zero, which flips a following copysign"
# upstream = "pytorch/pytorch#188541"
# upstream_state = "open"
# labels = ["area: inductor", "bot-triaged", "module: correctness (silent)", "module: cuda", "module: edge cases", "module: inductor"]
# devices = ["cuda"]
# reported_kind = "wrong"
# ///
import torch


def log_probability_sign(logits):
    return torch.copysign(torch.ones_like(logits), torch.nn.functional.logsigmoid(logits))


# The results for these logits are subnormal in float32.
logits = torch.tensor([88.0, 90.0, 95.0, 100.0], device="cuda")
got = torch.compile(log_probability_sign, fullgraph=True)(logits)
torch.testing.assert_close(got, log_probability_sign(logits))  # check
