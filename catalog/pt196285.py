# /// script
# [tool.compilewatch]
# title = "list.pop with an index computed from a symbolic size is an internal error"
# upstream = "pytorch/pytorch#196285"
# upstream_state = "closed"
# labels = ["area: dynamic shapes", "area: dynamo", "bot-triaged", "module: dynamic shapes", "oncall: pt2", "topic: fuzzer"]
# reported_kind = "error"
# reported_error = "AsPythonConstantNotImplementedError: SymNodeVariable() is not a constant"
# devices = ["cpu"]
# ///
import torch


@torch.compile(backend="eager", dynamic=True)
def pick_branch(rows):
    branches = [rows.sin(), rows.cos()]
    return branches.pop(rows.size(0) - 4)


pick_branch(torch.ones(5, 2))
