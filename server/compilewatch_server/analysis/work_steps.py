"""Where a bug's compile work rises or falls from one build to the next, and whether repeats bear that out."""

import re
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from compilewatch_common.bugs import Bug
from compilewatch_common.compile_work import work_change
from compilewatch_common.versions import version_key
from compilewatch_common.vocabulary import ChangeType
from compilewatch_server.analysis.points import Attempt, Point
from compilewatch_server.analysis.steps import Step, WorkDifference
from compilewatch_server.analysis.work_counts import (
    COUNTS_AT_AN_END,
    Conditions,
    counts_on,
    missing_counts,
    work,
)

_MOST_SPREAD = 0.1
"""The counts on one build may differ by this much of the difference between the two builds."""
_COUNTS_BY_DOUBT = (COUNTS_AT_AN_END, 5, 8)
"""The counts that each end takes, by how many builds nearby have given counts that did not repeat."""
_TUNES = re.compile(r"autotun|_tuning|benchmark_", re.IGNORECASE)
"""Such a script chooses its kernels by the clock. Its count has a few values, and may repeat by luck."""
_NEAR_BEFORE, _NEAR_AFTER = 90, 10
"""The builds that are near. Few later ones are, so that old changes are not examined again."""


class _Counted(NamedTuple):
    point: Point
    counts: list[Attempt]

    @property
    def spread(self) -> int:
        return max(map(work, self.counts)) - min(map(work, self.counts))

    @property
    def is_unsteady(self) -> bool:
        """Whether its own counts differ as much as a change would."""
        return any(work_change(self.counts[0].timings, other.timings) for other in self.counts[1:])


def work_steps(bug: Bug, evidence: Sequence[Point], runnable: Container[str]) -> list[Step]:
    """List the differences in compile work that no repeat has contradicted, oldest first."""
    tunes = bool(_TUNES.search(bug.script + bug.test_file))
    found = [
        step
        for series in _series(evidence)
        for index in range(1, len(series))
        if (step := _step(series, index, runnable, tunes))
    ]
    steps: list[Step] = []
    # Another platform or a newer harness sees the same difference again.
    for step in sorted(found, key=lambda step: not step.is_confirmed):
        if not any(step.may_be(old.type, old.before.build, old.after.build) for old in steps):
            steps.append(step)
    return sorted(steps, key=lambda step: version_key(step.after.build))


def _series(evidence: Sequence[Point]) -> Iterator[list[_Counted]]:
    """Yield the builds whose counts may be compared. They reach across another failure, as a fix does."""
    speaking = (point for point in evidence if not point.is_other)
    for mark, points in groupby(speaking, lambda point: point.mark):
        by_conditions: dict[Conditions, list[_Counted]] = defaultdict(list)
        for point in points if mark != "fallback" else ():
            for conditions, counts in counts_on(point).items():
                by_conditions[conditions].append(_Counted(point, counts))
        for series in by_conditions.values():
            # Builds that were run to bisect a failure start no second bisection, over months of drift.
            own = [index for index, each in enumerate(series) if not each.point.attempts[0].probe]
            yield series[own[0] : own[-1] + 1] if own else []


def _step(series: list[_Counted], index: int, runnable: Container[str], tunes: bool) -> Step | None:
    before, after = series[index - 1], series[index]
    old, new = before.counts[0], after.counts[0]
    change = work_change(old.timings, new.timings)
    if not change or max(before.spread, after.spread) > _MOST_SPREAD * abs(work(new) - work(old)):
        return None
    doubts = sum(each.is_unsteady for each in series[max(0, index - _NEAR_BEFORE) : index + _NEAR_AFTER])
    total = _COUNTS_BY_DOUBT[-1 if tunes else min(doubts, len(_COUNTS_BY_DOUBT) - 1)]
    # Imported history is taken as it is: surety is not worth installing old releases for.
    repeats = {
        end.point.build: missing
        for end in (before, after)
        if end.point.build in runnable and not (old.imported and new.imported)
        if (missing := missing_counts(end.point, end.counts, total))
    }
    direction = _direction(before, after)
    assert direction
    # The builds beyond an end that can no longer be run stand in for its repeats.
    earlier, later = series[max(0, index - total) : index], series[index : index + total]
    is_borne_out = (
        len(earlier) == total and all(_direction(each, after) == direction for each in earlier),
        len(later) == total and all(_direction(before, each) == direction for each in later),
    )
    is_repeated = [len(end.counts) >= total for end in (before, after)]
    is_confirmed = not repeats and any(is_repeated) and all(map(max, is_repeated, is_borne_out))
    difference = WorkDifference(change, new, is_confirmed, repeats)
    return Step(direction, before.point, after.point, work=difference)


def _direction(before: _Counted, after: _Counted) -> ChangeType | None:
    change = work_change(before.counts[0].timings, after.counts[0].timings)
    return None if change is None else "slower" if change.ratio > 1 else "faster"
