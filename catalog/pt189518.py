# /// script
# [tool.compilewatch]
# title = "cumsum over a constant mask ignores its dtype argument and returns int64"
# upstream = "pytorch/pytorch#189518"
# upstream_state = "closed"
# labels = ["area: inductor", "bot-triaged", "module: correctness (silent)", "module: inductor", "oncall: pt2", "triage review"]
# reported_kind = "wrong"
# workaround = "Set `torch._inductor.config.pattern_matcher = False`."
# devices = ["cpu"]
# ///
import torch


def row_numbers():
    return torch.cumsum(torch.ones(3, 5, dtype=torch.bool), dim=1, dtype=torch.float16)


got = torch.compile(row_numbers)()
torch.testing.assert_close(got, row_numbers())  # check
