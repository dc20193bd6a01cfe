# /// script
# [tool.compilewatch]
# title = "Assigning a read-only attribute is deferred past the try block that should catch the failure"
# upstream = "pytorch/pytorch#165385"
# upstream_state = "open"
# labels = ["area: dynamo", "dynamo-triage-dec2025", "module: dynamo", "oncall: pt2", "triaged"]
# reported_kind = "error"
# devices = ["cpu"]
# ///
import torch


class Holder:
    pass


@torch.compile(backend="eager")
def try_to_clear(holder, values):
    try:
        holder.__weakref__ = None
    except AttributeError:
        return values - 1
    return values + 1


got = try_to_clear(Holder(), torch.zeros(2))
torch.testing.assert_close(got, -torch.ones(2))  # check
