# /// script
# [tool.compilewatch]
# title = "A generator suspended across a graph break turns into a tuple iterator, which has no send()"
# upstream = "pytorch/pytorch#198190"
# upstream_state = "open"
# labels = ["area: dynamo", "bot-triaged", "module: dynamo", "oncall: pt2", "release triage", "triaged"]
# reported_version = "2.14.0"
# reported_kind = "error"
# reported_error = "AttributeError: 'tuple_iterator' object has no attribute 'send'"
# devices = ["cpu"]
# ///
import torch


def doublings(seed):
    yield seed * 2
    yield seed * 4


@torch.compile(backend="eager")
def sum_two(seed):
    stream = doublings(seed)
    head = next(stream)
    torch._dynamo.graph_break()
    return head + stream.send(None)


got = sum_two(torch.ones(3))
torch.testing.assert_close(got, torch.full((3,), 6.0))  # check
