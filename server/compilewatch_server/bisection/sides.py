"""How the two builds of a change behaved, and which of them a commit behaves like."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from compilewatch_common.compile_work import work_change
from compilewatch_common.outcomes import has_new_break, is_fallback
from compilewatch_common.signatures import Failure, same_failure
from compilewatch_common.vocabulary import ChangeType
from compilewatch_server.analysis.points import Attempt, Point
from compilewatch_server.analysis.search import ATTEMPTS_AT_ONCE
from compilewatch_server.analysis.steps import Step, WorkDifference
from compilewatch_server.analysis.work_counts import (
    COUNTS_AT_AN_END,
    Conditions,
    counts_on,
    missing_counts,
    work,
)

_CHANCE_OF_A_WRONG_TURN = 0.1
"""A wrong turn costs time and no more: the repeats at the end undo it."""
_ATTEMPTS_AT_AN_END = 2
_NEAR_AN_END = 0.25
"""Of the difference in work. So a commit that is named has brought at least half of it."""

Side = Literal["before", "after"]


@dataclass(frozen=True)
class Sides:
    """How the two builds behaved. None is a pass."""

    before: Failure | None
    after: Failure | None
    platform: str
    failures: int
    passes: int
    """Of the attempts on builds that show the change's failure."""
    compiled_breaks: int | None = None
    """For a fix after a fallback, where both builds pass: the graph breaks of the one that compiles."""

    @property
    def type(self) -> ChangeType:
        return "fixed" if self.after is None else "regressed" if self.before is None else "changed"

    def of(self, point: Point) -> Side | None:
        """Say which end a point behaves like. None if it gave no answer, or failed in a third way."""
        ends: dict[Side, Failure | None] = {"after": self.after, "before": self.before}
        seen = [attempt.failure for attempt in point.counted if attempt.failure]
        if point.verdict == "pass" and self.compiled_breaks is not None:
            has_break = has_new_break(point.shown.graph_breaks, self.compiled_breaks)
            return "before" if has_break or is_fallback("pass", point.shown.graphs) else "after"
        if point.verdict == "pass":
            return next((side for side, failure in ends.items() if failure is None), None)
        exact = [side for side, failure in ends.items() if failure in seen]
        alike = [side for side, own in ends.items() if own and any(same_failure(own, each) for each in seen)]
        return next(iter(exact + alike), None)

    @property
    def first_attempts(self) -> list[bool]:
        miss = self.passes / (self.failures + self.passes) if self.failures else 0
        count = math.ceil(math.log(_CHANCE_OF_A_WRONG_TURN) / math.log(miss)) if miss else 1
        return [False] * min(count, 4 * ATTEMPTS_AT_ONCE)

    def step(self, points: Mapping[str, Point]) -> Step:
        """Place the step at the outermost failure, since a failure is certain and a pass may be luck."""
        speaking = [(point, side) for point in points.values() if (side := self.of(point))]
        for point, _ in speaking:
            point.is_reference, point.required = point.failures > 0, _ATTEMPTS_AT_AN_END
        if self.type == "fixed":
            high = max(index for index, (_, side) in enumerate(speaking) if side == "before") + 1
        else:
            high = min(index for index, (_, side) in enumerate(speaking) if side == "after")
        return Step(self.type, speaking[high - 1][0], speaking[high][0])


@dataclass(frozen=True)
class WorkSides:
    """The attempts that counted the two builds' compile work."""

    before: Attempt
    after: Attempt
    failures = passes = 0
    """Luck plays no part in a count."""

    @property
    def platform(self) -> str:
        return self.after.platform

    @property
    def first_attempts(self) -> list[bool]:
        return [False]

    def of(self, point: Point) -> Side | None:
        """Say which end all of a point's counts are near. None if it has none, or they lie in between."""
        old, new = work(self.before), work(self.after)
        shares = [(work(attempt) - old) / (new - old) for attempt in self._counts(point)]
        if shares and max(shares) <= _NEAR_AN_END:
            return "before"
        return "after" if shares and min(shares) >= 1 - _NEAR_AN_END else None

    def step(self, points: Mapping[str, Point]) -> Step:
        """Place the step at the first commit with the new work."""
        speaking = [(point, side) for point in points.values() if (side := self.of(point))]
        high = min(index for index, (_, side) in enumerate(speaking) if side == "after")
        ends = speaking[high - 1][0], speaking[high][0]
        missing = {end.build: missing_counts(end, self._counts(end), COUNTS_AT_AN_END) for end in ends}
        repeats = {commit: attempts for commit, attempts in missing.items() if attempts}
        is_confirmed = all(len(self._counts(end)) >= COUNTS_AT_AN_END for end in ends)
        change = work_change(self.before.timings, self.after.timings)
        assert change
        difference = WorkDifference(change, self._counts(ends[1])[0], is_confirmed, repeats)
        return Step("slower" if change.ratio > 1 else "faster", *ends, work=difference)

    def _counts(self, point: Point) -> list[Attempt]:
        return (
            counts_on(point).get(Conditions.of(self.after), []) if self.after.agrees_with(point.shown) else []
        )
