# /// script
# [tool.compilewatch]
# title = "A reversed list iterator that is passed as an argument cannot be given to iter() under fullgraph"
# upstream = "pytorch/pytorch#196212"
# upstream_state = "open"
# labels = ["area: dynamo", "area: recompiles", "bot-triaged", "module: dynamo", "oncall: pt2"]
# reported_kind = "error"
# reported_error = "Unsupported: Unsupported method call"
# devices = ["cpu"]
# ///
import torch


@torch.compile(backend="eager", fullgraph=True)
def scale_by_next(values, factors):
    return values * next(iter(factors))


scale_by_next(torch.ones(3), reversed([2, 4]))
