# /// script
# [tool.compilewatch]
# title = "Dynamo refuses to trace _replace on a NamedTuple under fullgraph"
# upstream = "pytorch/pytorch#158772"
# upstream_state = "open"
# labels = ["area: dynamo", "oncall: pt2"]
# reported_kind = "error"
# reported_error = "Unsupported: Attempted to inline function marked as skipped"
# devices = ["cpu"]
# ///
import typing

import torch


class Step(typing.NamedTuple):
    position: torch.Tensor
    drift: torch.Tensor


@torch.compile(dynamic=True, fullgraph=True)
def advance(step):
    doubled = step._replace(position=2 * step.position)
    return doubled.position + doubled.drift


torch.manual_seed(0)
got = advance(Step(torch.tensor([1.0, 2.0]), torch.tensor(0.5)))
torch.testing.assert_close(got, torch.tensor([2.5, 4.5]))  # check
