"""The search over commits laid on one build. It is a function of the runs alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from compilewatch_server.analysis.points import Attempt, Point, current_platform
from compilewatch_server.analysis.search import ATTEMPTS_AT_ONCE, CHANCE_OF_LUCK, MOST_PASSES, luck, narrow
from compilewatch_server.bisection.sides import Sides, WorkSides

_MOST_RUNS = 2000
"""Far more than any search needs, unless unlike workers keep repeating each other's attempts."""


@dataclass
class SearchState:
    state: Literal["proving", "searching", "found", "native", "untestable"]
    wanted: dict[str, list[bool]] = field(default_factory=dict)
    """By commit, the attempts to make next: for each, whether it must be fresh."""
    candidates: Sequence[str] = ()
    confidence: float | None = None


def search(
    order: Sequence[str], runs: Mapping[str, Sequence[Attempt]], sides: Sides | WorkSides
) -> SearchState:
    """Choose the next commit runs, or conclude. `order` and each commit's runs are oldest first."""
    everything = [attempt for commit in order for attempt in runs.get(commit, ())]
    if len(everything) > _MOST_RUNS:
        return SearchState("untestable")
    platform = current_platform(everything)
    points = {commit: Point.of(commit, runs[commit], platform) for commit in order if runs.get(commit)}
    if unproven := _prove(order, points, sides, platform):
        return unproven
    step = sides.step(points)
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
    order: Sequence[str], points: Mapping[str, Point], sides: Sides | WorkSides, platform: str | None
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
