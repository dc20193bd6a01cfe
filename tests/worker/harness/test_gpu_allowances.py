"""What the harness allows for on a GPU. Each script makes torch on the CPU answer as it would there."""

import pytest

TF32 = """import torch
torch.Tensor.is_cuda = property(lambda tensor: True)
torch.backends.cuda.matmul.allow_tf32 = {is_on}
def coarse(graph, inputs):
    return lambda *arguments: [result * {factor} for result in graph(*arguments)]
x = torch.linspace(1, 2, 64).view(8, 8)
torch.compile(lambda x: x @ x, backend=coarse)(x)
"""
# Without a GPU, any look at the call's tensors would raise while CUDA is said to be running.
CAPTURE = """import torch
from unittest import mock
compiled, x = torch.compile(lambda x: x.sin(), backend="eager"), torch.ones(4)
compiled(x)
with mock.patch.multiple(torch.cuda, is_initialized=lambda: True, is_current_stream_capturing=lambda: True):
    compiled(x)
"""


@pytest.mark.parametrize(
    ("is_on", "factor", "kind"), [(True, 1.001, None), (False, 1.001, "wrong"), (True, 1.5, "wrong")]
)
def test_a_product_may_be_as_coarse_as_tf32_only_where_that_is_on(judge, is_on, factor, kind):
    outcome = judge(TF32.format(is_on=is_on, factor=factor))
    assert (outcome.verdict, outcome.kind) == ("fail" if kind else "pass", kind), outcome.log


def test_nothing_is_observed_during_a_cuda_graph_capture_and_the_pass_says_so(judge):
    outcome = judge(CAPTURE)
    assert (outcome.verdict, "graph capture were not observed" in outcome.reason) == ("pass", True), (
        outcome.log
    )
