"""The search over commits laid on one build. It is a function of the runs alone."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from compilewatch_common.outcomes import has_new_break, is_fallback
from compilewatch_common.signatures import Failure, same_failure
from compilewatch_common.vocabulary import ChangeType
from compilewatch_server.analysis.points import Attempt, Point, current_platform
from compilewatch_server.analysis.search import ATTEMPTS_AT_ONCE, CHANCE_OF_LUCK, MOST_PASSES, luck, narrow
from compilewatch_server.analysis.steps import Step

_CHANCE_OF_A_WRONG_TURN = 0.1
"""A wrong turn costs time and no more: the repeats at the end undo it."""
_ATTEMPTS_AT_AN_END = 2
_MOST_RUNS = 2000
"""Far more than any search needs, unless unlike workers keep repeating each other's attempts."""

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


@dataclass
class SearchState:
    state: Literal["proving", "searching", "found", "native", "untestable"]
    wanted: dict[str, list[bool]] = field(default_factory=dict)
    """By commit, the attempts to make next: for each, whether it must be fresh."""
    candidates: Sequence[str] = ()
    confidence: float | None = None


def search(order: Sequence[str], runs: Mapping[str, Sequence[Attempt]], sides: Sides) -> SearchState:
    """Choose the next commit runs, or conclude. `order` and each commit's runs are oldest first."""
    everything = [attempt for commit in order for attempt in runs.get(commit, ())]
    if len(everything) > _MOST_RUNS:
        return SearchState("untestable")
    platform = current_platform(everything)
    points = {commit: Point.of(commit, runs[commit], platform) for commit in order if runs.get(commit)}
    if unproven := _prove(order, points, sides, platform):
        return unproven
    step = _step(points, sides)
    found = narrow(step, order, points, set(order), platform)
    candidates = [*found.untested, step.after.build]
    if found.probe:
        # Every change of commit costs a warm-up, so only the last two ends are repeated.
        return SearchState("searching", {found.probe: sides.first_attempts}, candidates)
    if found.repeats:
        return SearchState("searching", found.repeats, candidates)
    if step.is_confirmed:
        return SearchState("found", {}, candidates, found.confidence)
    return SearchState("untestable")


def _prove(
    order: Sequence[str], points: Mapping[str, Point], sides: Sides, platform: str | None
) -> SearchState | None:
    """Check that each end's files behave as its build did, and return None once they do."""
    wanted, is_untestable = {}, False
    for commit, expected in ((order[0], "before"), (order[-1], "after")):
        point = points.get(commit)
        if point is None or (point.verdict == "infra" and not point.is_broken):
            wanted[commit] = sides.first_attempts
        elif (side := sides.of(point)) is None:
            is_untestable = True
        elif side != expected:
            passes = 0 if point.failures or not sides.failures else len(point.counted)
            doubt = luck(sides.failures, sides.passes, passes) if passes else 0
            more = [] if point.is_broken else point.missing_attempts(platform, passes + ATTEMPTS_AT_ONCE)
            if point.platform != sides.platform:
                is_untestable = True  # The machine, and not native code, may be what differs.
            elif doubt <= CHANCE_OF_LUCK or passes >= MOST_PASSES:
                return SearchState("native", confidence=round(1 - doubt, 4) if passes else None)
            elif more:
                wanted[commit] = more[:ATTEMPTS_AT_ONCE]
            else:
                is_untestable = True
    return SearchState("untestable") if is_untestable else SearchState("proving", wanted) if wanted else None


def _step(points: Mapping[str, Point], sides: Sides) -> Step:
    """Place the step at the outermost failure, since a failure is certain and a pass may be luck."""
    speaking = [(point, side) for point in points.values() if (side := sides.of(point))]
    for point, _ in speaking:
        point.is_reference, point.required = point.failures > 0, _ATTEMPTS_AT_AN_END
    if sides.type == "fixed":
        high = max(index for index, (_, side) in enumerate(speaking) if side == "before") + 1
    else:
        high = min(index for index, (_, side) in enumerate(speaking) if side == "after")
    return Step(sides.type, speaking[high - 1][0], speaking[high][0])
