"""The next step of a bisection, over builds or over commits. It is a function of the runs alone."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from math import prod

from compilewatch_server.analysis.points import Point
from compilewatch_server.analysis.steps import Step

CHANCE_OF_LUCK = 0.002
_SIGHTINGS = 5
"""Attempts at builds with the bug, before its rate is believed."""
_NEAR = 8
"""A bug's rate is taken from so many builds next to the change, since it can differ further off."""
MOST_PASSES = 100
ATTEMPTS_AT_ONCE = 6
"""One failure ends the need for further passes, so they are asked for a few at a time."""
_UNTESTABLE_TO_GIVE_UP = 6


@dataclass
class Search:
    probe: str | None = None
    """What to run next, once."""
    repeats: dict[str, list[bool]] = field(default_factory=dict)
    """Further attempts at the ends: for each, whether it must be fresh."""
    untested: list[str] = field(default_factory=list)
    confidence: float | None = None

    @property
    def is_open(self) -> bool:
        return bool(self.probe or self.repeats)


def narrow(
    step: Step,
    order: Sequence[str],
    points: Mapping[str, Point],
    runnable: Container[str],
    platform: str | None,
    may_probe: bool = True,
) -> Search:
    """Choose what to run next inside a step. `order` is every build or commit, oldest first."""
    low, high = order.index(step.before.build), order.index(step.after.build)
    search = Search(untested=list(order[low + 1 : high]))
    if may_probe:
        search.probe = _probe(order, range(low + 1, high), points, runnable)
    if step.work:
        # Across builds that were not run, it may be many small differences, which need no repeats.
        if not search.probe:
            search.repeats = {end: more for end, more in step.work.repeats.items() if end in runnable}
        return search
    totals = {end.build: end.required for end in (step.before, step.after)}
    # Luck can hide a failure, but plays no part in whether a build falls back to eager.
    if step.type in ("fixed", "regressed") and (step.before.failures or step.after.failures):
        failing, passing, outwards = step.after, step.before, order[high:]
        if step.type == "fixed":
            failing, passing, outwards = step.before, step.after, order[low::-1]
        failures, passes = _sightings(outwards, points)
        search.confidence = round(1 - luck(failures, passes, len(passing.counted)), 4)
        # Any build may turn out to be an end, and attempts are cheap now, while it is installed.
        # Imported history is taken as it is: surety is not worth installing old releases for.
        if not (failing.shown.imported and passing.shown.imported):
            more = max(0, _SIGHTINGS - failures - passes)
            totals[failing.build] = max(failing.required, len(failing.counted) + more)
            totals[passing.build] = max(passing.required, _passes_needed(failures + more, passes))
    for build, total in totals.items():
        point = points[build]
        is_short = len(point.counted) < total or not step.is_confirmed
        if is_short and build in runnable and not point.is_broken:  # noqa: SIM102
            if missing := point.missing_attempts(platform, total)[:ATTEMPTS_AT_ONCE]:
                search.repeats[build] = missing
    return search


def luck(failures: int, passes: int, streak: int) -> float:
    """Compute the chance of `streak` passes in a row from a bug that has failed and passed so often.

    Nothing is assumed about its rate beforehand: this is Laplace's rule of succession, applied repeatedly.
    """
    return prod((passes + 1 + done) / (failures + passes + 2 + done) for done in range(streak))


def _passes_needed(failures: int, passes: int) -> int:
    enough = (n for n in range(1, MOST_PASSES) if luck(failures, passes, n) <= CHANCE_OF_LUCK)
    return next(enough, MOST_PASSES)


def _sightings(outwards: Sequence[str], points: Mapping[str, Point]) -> tuple[int, int]:
    near: list[Point] = []
    for point in filter(None, map(points.get, outwards)):
        if point.verdict == "pass" or len(near) == _NEAR:
            break
        if point.is_reference:
            near.append(point)
    failures = sum(point.failures for point in near)
    return failures, sum(len(point.counted) for point in near) - failures


def _probe(
    order: Sequence[str], inside: range, points: Mapping[str, Point], runnable: Container[str]
) -> str | None:
    """Choose the build to try next, far from those that gave no answer, since such builds come in runs."""
    tried = [index for index in inside if order[index] in points]
    usable = [index for index in inside if order[index] in runnable or order[index] in points]
    gaps = [list(gap) for was_tried, gap in groupby(usable, lambda i: order[i] in points) if not was_tried]
    if len(tried) >= _UNTESTABLE_TO_GIVE_UP:
        gaps = [gap for gap in gaps if gap[-1] < tried[0] or gap[0] > tried[-1]]
    if gaps:
        candidates = max(gaps, key=len) if len(tried) > 1 else [index for gap in gaps for index in gap]
        return order[_middle(candidates)]
    again = (points[order[index]] for index in tried if order[index] in runnable)
    return next((point.build for point in again if point.verdict == "infra" and not point.is_broken), None)


def _middle(candidates: list[int]) -> int:
    """Choose the roundest position that needs no more steps than halving.

    Bisections whose ranges overlap thereby ask for the same builds, and share their installs.
    """
    most = 2 ** (len(candidates).bit_length() - 1)
    return max(candidates[len(candidates) - most : most], key=lambda index: index & -index)
