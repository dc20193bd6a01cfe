"""Inputs that are drawn anew keep what made the recorded ones valid."""

import numpy as np
import pytest

from compilewatch_worker.explaining.inputs import Input
from compilewatch_worker.oracle.trace import Value


@pytest.mark.parametrize(
    ("recorded", "shape", "expected"),
    [
        ([0, 1, 2, 3], [4], "torch.randperm(4)"),
        ([7, 2, 5], [2], "(torch.randperm(6)[:2] + 2)"),
        ([0, 1, 2], [2, 2], "torch.randperm(4).view([2, 2])"),
        ([0, 2, 2], [3], "torch.randint(0, 3, [3])"),
    ],
)
def test_indices_without_duplicates_get_none(recorded, shape, expected):
    value = Value(type="Tensor", dtype="int64", shape=[len(recorded)])
    assert Input(value, np.array(recorded)).seeded(shape, keeps_spread=False) == expected
