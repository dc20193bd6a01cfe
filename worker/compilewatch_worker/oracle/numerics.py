"""Decides whether two arrays differ by more than rounding explains."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Mask = NDArray[np.bool_]

_ERROR_MULTIPLE = 3.0
"""Compiled may be this many times as far from the float64 result as eager is, as in PyTorch's own tests."""
_FAR = 0.05
"""Of the largest element. This is several times what bfloat16 loses in a model."""


class Tolerance(NamedTuple):
    rtol: float
    atol: float


_EPSILONS = {"float64": 2**-52, "complex128": 2**-52, "float16": 2**-10, "bfloat16": 2**-7}


def epsilon_of(dtype: str | None) -> float:
    return 2**-3 if dtype and dtype.startswith("float8") else _EPSILONS.get(dtype or "", 2**-23)


def tolerance_for(epsilon: float) -> Tolerance:
    if epsilon < 2**-30:
        return Tolerance(1e-7, 1e-7)
    if epsilon < 2**-20:
        return Tolerance(1e-4, 1e-5)
    return Tolerance(2 * epsilon, epsilon / 8)


def agreeing(got: Array, want: Array, tolerance: Tolerance) -> Mask:
    """Mark the elements that agree. Integers must be equal, and NaN and infinities in the same places."""
    if got.dtype.kind not in "fc":
        return np.asarray(got == want)
    with np.errstate(all="ignore"):
        return np.isclose(got, want, tolerance.rtol, tolerance.atol, equal_nan=True)


def is_rounding(
    got: Array, eager: Array, exact: Array, tolerance: Tolerance, nudged: Array | None = None
) -> bool:
    """Say whether `got` is about as near to the float64 result, `exact`, as eager is.

    Eager may be near by luck. `nudged` is the float64 result had each sum been rounded another way.
    """
    if got.dtype.kind not in "fc":
        # An integer that hangs on a rounding (an argmax, a floor) may fall either way, about as often.
        return bool((got != exact).sum() <= _ERROR_MULTIPLE * (eager != exact).sum())
    finite = np.isfinite(got) & np.isfinite(exact)
    if not (agreeing(got, eager, tolerance) | agreeing(got, exact, tolerance))[~finite].all():
        return False
    if not finite.any():
        return True
    nudged = (exact if nudged is None else nudged)[finite]
    got, eager, exact = got[finite], eager[finite], exact[finite]
    with np.errstate(all="ignore"):
        # An element near zero is usually what is left of terms as large as its neighbours.
        allowed = tolerance.atol + tolerance.rtol * np.maximum(np.abs(exact), np.median(np.abs(exact)))
        excess = np.maximum(np.abs(got - exact) - allowed, 0)
        eager_error = np.nan_to_num(np.abs([eager - exact, nudged - exact]), nan=0, posinf=0).max(axis=0)
        # The maximum finds one bad element among millions; the norm finds many slightly bad ones.
        return bool(
            excess.max() <= _ERROR_MULTIPLE * eager_error.max()
            and np.linalg.norm(excess) <= _ERROR_MULTIPLE * np.linalg.norm(eager_error)
        )


def are_far_apart(one: Array, other: Array) -> bool:
    """Say whether two arrays hold other results, and not the same result computed in two ways."""
    if one.shape != other.shape:
        return True
    largest = float(np.abs(one[np.isfinite(one)]).max(initial=0))
    return not agreeing(one, other, Tolerance(0, _FAR * largest)).all()


def describe_mismatch(got: Array, want: Array, agree: Mask) -> str:
    index = int(np.argmin(agree))
    return (
        f"{int((~agree).sum())} of {agree.size} elements differ; "
        f"at flat index {index} eager has {want[index]} and compiled has {got[index]}"
    )
