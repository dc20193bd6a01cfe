"""Lasting steps in a bug's timings.

As in asv, a series is fitted with constant pieces under the l1 norm, at a price per piece. The fit is made on
logarithms, since noise in timings is proportional, and its price is a multiple of that noise.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from compilewatch_server.analysis.points import Point
from compilewatch_server.analysis.steps import Step

BUILDS_AFTER = 4
"""A level counts once so many builds have shown it."""
_BUILDS_BEFORE = 6
_LEAST_STEP = math.log(1.25)
_LEAST_SIGMAS = 4.2
"""How many standard errors a step must span. Normal noise does that once in 37,000 comparisons.

The bar is so high because every series is examined again each night. In the simulations of
`docs/benchmarks.md`, it gives one false `slower` in 500 years, and still finds 99% of slowdowns of 1.5 times.
"""
_PRICE_IN_SIGMAS = 5.0
"""What a further piece must save in absolute error, counted in standard deviations of the noise."""
_LEAST_NOISE = 0.02
"""A few timings can agree by luck, so noise is never taken to be under 2%."""
_NEIGHBOURHOOD = 30
"""A level is measured from at most this many builds, which is about a month of nightlies."""


def timing_steps(points: Sequence[Point]) -> list[Step]:
    """List lasting changes of speed. Each harness, metric and kind of hardware has a series of its own."""
    series: dict[tuple[int, str, str], list[tuple[Point, float, float | None]]] = defaultdict(list)
    for point in points:
        # A compile that fails or falls back does other work, and its time compares with nothing.
        if (point.verdict == "pass" and not point.fallback) or point.shown.kind == "wrong":
            for timed in point.timed_by_harness:
                for metric in ("compile", "compiled"):
                    if (seconds := timed.timings.get(metric)) and seconds > 0:
                        row = point, seconds, timed.timings.get("eager")
                        series[timed.harness_version, metric, timed.hardware].append(row)
    steps: list[Step] = []
    for (_, metric, _), rows in sorted(series.items(), key=lambda item: item[0][0]):
        known = list(steps)
        for index, ratio in shifts([seconds for _, seconds, _ in rows]):
            if not _eager_moved_too([eager for _, _, eager in rows], index, ratio):
                near = rows[max(0, index - 1 - BUILDS_AFTER) : index + 1 + BUILDS_AFTER]
                before, after = rows[index - 1][0], rows[index][0]
                reach = near[0][0].build, near[-1][0].build
                step = Step("slower" if ratio > 1 else "faster", before, after, metric, ratio, reach)
                # A newer harness finds it again.
                if not any(
                    step.may_be(old.type, old.metric, old.before.build, old.after.build) for old in known
                ):
                    steps.append(step)
    return steps


def shifts(seconds: Sequence[float]) -> Iterator[tuple[int, float]]:
    """Yield the index of the first value on each new level, and that level over the one before."""
    if len(seconds) < _BUILDS_BEFORE + BUILDS_AFTER:
        return
    values = np.log(seconds)
    # Fitting takes a hundred times as long as seeing that a series has nothing to fit.
    if np.ptp(np.median(sliding_window_view(values, BUILDS_AFTER), axis=1)) < _LEAST_STEP:
        return
    means = sliding_window_view(values, BUILDS_AFTER).mean(axis=1)
    noise = _noise(values)
    if np.abs(means - np.median(values)).max() < 0.8 * _LEAST_SIGMAS * noise / math.sqrt(BUILDS_AFTER):
        return
    # Imported here: asv loads all its plugins, and most series never get this far.
    from asv.step_detect import solve_potts_approx

    weights, price = [1.0] * len(values), _PRICE_IN_SIGMAS * noise
    ends = solve_potts_approx(values.tolist(), weights, gamma=price, min_size=BUILDS_AFTER)[0]
    start = 0
    for first, last in pairwise(ends):
        # A piece that was no step stays a part of the level before it, so a dip's end is no rise.
        before = values[max(start, first - _NEIGHBOURHOOD) : first]
        after = values[first : min(last, first + _NEIGHBOURHOOD)]
        # The mean is the steadier measure, and the median is not fooled by a wild night.
        mean, median = np.mean(after) - np.mean(before), np.median(after) - np.median(before)
        is_clear = abs(mean) >= _LEAST_SIGMAS * noise * math.sqrt(1 / len(before) + 1 / len(after))
        if first >= _BUILDS_BEFORE and is_clear and min(abs(mean), abs(median)) >= _LEAST_STEP:  # noqa: SIM102
            if np.sum((after - np.median(before)) / median > 1 / 3) >= BUILDS_AFTER:
                start = first
                yield first, math.exp(median)


def _noise(values: np.ndarray) -> float:
    """Estimate the standard deviation from differences between neighbours, leaving out the largest."""
    differences = np.sort(np.abs(np.diff(values)))
    kept = differences[: math.ceil(0.9 * len(differences))]
    # For normal noise, the smallest nine tenths of these average 0.93 deviations.
    estimate = float(kept.mean()) / 0.93
    return max(_LEAST_NOISE, estimate * (1 + 3 / len(values)))


def _eager_moved_too(eager: list[float | None], index: int, ratio: float) -> bool:
    """Say whether eager's time moved with the step, which then is not the compiler's doing."""
    before = [each for each in eager[max(0, index - _NEIGHBOURHOOD) : index] if each]
    after = [each for each in eager[index : index + 2 * BUILDS_AFTER] if each]
    return bool(before and after and np.log(np.median(after) / np.median(before)) / math.log(ratio) > 0.6)
