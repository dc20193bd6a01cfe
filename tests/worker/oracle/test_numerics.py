import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from compilewatch_worker.oracle.numerics import agreeing, epsilon_of, is_rounding, tolerance_for

HALF, SINGLE = (tolerance_for(epsilon_of(dtype)) for dtype in ("float16", "float32"))


@given(st.integers(0, 1000), st.integers(50, 5000))
def test_noise_like_eagers_is_rounding_and_one_bad_element_is_not(seed, size):
    random = np.random.default_rng(seed)
    exact = random.normal(size=size)
    eager, got = (exact + random.normal(scale=0.01, size=size) for _ in range(2))
    assert is_rounding(got, eager, exact, HALF)
    got[seed % size] += 0.5
    assert not is_rounding(got, eager, exact, HALF)


@pytest.mark.parametrize(
    ("got", "eager", "exact", "expected"),
    [
        (300.0, np.inf, 300.0, True),
        (np.inf, np.inf, 1e40, True),
        (0.0, np.nan, np.nan, False),
        (np.nan, 1.0, 1.0, False),
        (-np.inf, np.inf, np.inf, False),
        (5.0, np.inf, 300.0, False),
    ],
)
def test_what_is_not_finite_must_match_eager_or_the_reference(got, eager, exact, expected):
    assert is_rounding(*(np.array([value]) for value in (got, eager, exact)), SINGLE) is expected


def test_large_integers_are_compared_exactly():
    assert not agreeing(np.array([2**60]), np.array([2**60 + 1]), SINGLE).any()
