# /// script
# [tool.compilewatch]
# title = "With dynamic shapes, a custom operator reads the wrong elements of two rows that another has changed"
# parent = "pt153389"
# labels = ["area: dynamic shapes", "area: inductor"]
# reported_version = "2.16.0"
# reported_kind = "wrong"
# reported_error = "value"
# devices = ["cpu"]
# ///
import torch


@torch.library.custom_op("catalog::nudge", mutates_args=["upper", "lower"])
def nudge(upper: torch.Tensor, lower: torch.Tensor) -> None:
    upper.mul_(2)
    lower.sub_(1)


@torch.library.custom_op("catalog::combine", mutates_args=["result"])
def combine(left: torch.Tensor, right: torch.Tensor, result: torch.Tensor) -> None:
    result.copy_(left * right)


def step(upper, lower, result):
    nudge(upper, lower)
    combine(upper[1], lower[1], result)
    return result


grid = torch.arange(8.0).view(2, 4).clone()
got = torch.compile(step, fullgraph=True, dynamic=True)(grid[0], grid[1], torch.ones(4))
torch.testing.assert_close(got, torch.full((4,), 8.0))  # check
