# /// script
# [tool.compilewatch]
# title = "A negative token id wraps around in a compiled embedding lookup instead of raising"
# upstream = "pytorch/pytorch#183608"
# upstream_state = "closed"
# labels = ["area: inductor", "bot-triaged", "module: correctness (silent)", "module: embedding", "module: inductor", "oncall: pt2"]
# reported_version = "2.11.0"
# reported_kind = "missing_error"
# reported_error = "IndexError: index out of range in self"
# devices = ["cpu"]
# ///
import torch


class Lookup(torch.nn.Module):
    def forward(self, token_ids, table):
        return torch.nn.functional.embedding(token_ids, table)


torch.manual_seed(0)
table = torch.arange(10.0, 101.0, 10.0).view(5, 2)
token_ids = torch.tensor([2, -2, 4])
lookup = torch.compile(Lookup(), fullgraph=True)
try:
    lookup(token_ids, table)
except (IndexError, RuntimeError):
    pass
else:
    raise SystemExit(1)  # check
