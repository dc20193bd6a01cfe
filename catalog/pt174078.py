# /// script
# [tool.compilewatch]
# title = "Under fallback_random, dropout of a transpose made contiguous gets its mask transposed"
# upstream = "pytorch/pytorch#174078"
# upstream_state = "open"
# labels = ["PT2-Bug-Bash", "area: inductor", "area: random", "high priority", "module: inductor", "oncall: pt2"]
# reported_kind = "wrong"
# reported_error = "value"
# devices = ["cpu"]
# ///
import torch
import torch._inductor.config

torch._inductor.config.fallback_random = True


def thin_columns(table):
    return torch.nn.functional.dropout(table.transpose(0, 1).contiguous(), 0.4)


table = torch.ones(4, 6)
torch.manual_seed(2)
got = torch.compile(thin_columns)(table)
torch.manual_seed(2)  # check
torch.testing.assert_close(got, thin_columns(table))  # check
