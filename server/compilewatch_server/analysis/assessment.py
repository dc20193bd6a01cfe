"""A bug's history in every channel, and what must still be run before it can be believed."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import chain
from typing import NamedTuple

from packaging.version import Version

from compilewatch_common.bugs import Metadata
from compilewatch_common.jobs import is_fallback
from compilewatch_common.signatures import Failure, is_reported, same_failure
from compilewatch_common.vocabulary import Layer, Status
from compilewatch_server.analysis.points import Attempt, Point, current_platform
from compilewatch_server.analysis.steps import Step, verdict_steps
from compilewatch_server.analysis.versions import version_key

_ATTEMPTS_FOR_A_DIFFERENCE = 2
_PASSES_FOR_A_FIX = 3
_ATTEMPTS_FOR_A_RATE = 5
_CHANCE_OF_A_FALSE_FIX = 0.01
_PASSES_FOR_A_FLAKY_FIX = (10, 100)

Runs = Mapping[str, Mapping[str, Sequence[Attempt]]]
"""One bug revision's attempts, by channel and then by build, oldest attempt first."""


class Standing(NamedTuple):
    status: Status
    since: str | None = None
    """The build from which the status holds."""
    as_of: str | None = None
    """The newest build with evidence."""
    fallback: bool = False
    layer: Layer | None = None


class Request(NamedTuple):
    """More attempts on one build, because of a difference between the builds `low` and `high`."""

    build: str
    fresh: list[bool]
    low: str
    high: str


@dataclass
class History:
    points: list[Point]
    platform: str | None = None
    """That of the channel's latest run, where further attempts are expected to be made."""
    steps: list[Step] = field(default_factory=list)
    standing: Standing = field(default=Standing("unknown"))
    requests: list[Request] = field(default_factory=list)

    @cached_property
    def evidence(self) -> list[Point]:
        return [point for point in self.points if point.has_evidence]


def assess(runs: Runs, meta: Metadata) -> dict[str, History]:
    """Work out a bug's history in each channel. The order in which runs were stored does not matter."""
    platforms = {channel: current_platform(chain(*builds.values())) for channel, builds in runs.items()}
    histories = {
        channel: History(
            [Point.of(v, builds[v], platforms[channel]) for v in sorted(builds, key=version_key)],
            platforms[channel],
        )
        for channel, builds in runs.items()
    }
    everywhere = [point for history in histories.values() for point in history.evidence]
    references = _reference_failures(histories.values(), meta)
    layers = {a.failure: a.layer for point in everywhere for a in point.attempts if a.layer and a.failure}
    layer_of = cache(lambda one: next((x for other, x in layers.items() if same_failure(one, other)), None))
    for point in (point for point in everywhere if point.failures):
        own = next((attempt for attempt in point.counted if attempt.failure in references), None)
        point.shown, point.is_reference = own or point.shown, own is not None
        point.layer = point.shown.layer or layer_of(point.shown.failure)
    passes = _passes_for_a_fix(everywhere)
    for history in histories.values():
        _mark_fallbacks(history.evidence)
        fix = _require_repeats(history, passes)
        history.standing = _standing(history.evidence, fix, references)
        history.requests = _requests(history, fix)
    return histories


def _reference_failures(histories: Collection[History], meta: Metadata) -> set[Failure]:
    attempts = (a for history in histories for point in history.evidence for a in point.attempts if a.kind)
    seen = set(filter(None, {attempt.failure for attempt in attempts}))
    if meta.describes_failure:
        direct = {failure for failure in seen if is_reported(failure, meta)}
    else:
        believed = [each for history in histories for each in _believed_failures(history.evidence)]
        direct = {max(believed)[2]} if believed else set()
    # One step further finds the releases whose wording is too far from the report's, but no drift.
    return {failure for failure in seen if any(same_failure(failure, other) for other in direct)}


def _believed_failures(evidence: list[Point]) -> Iterator[tuple[bool, Version, Failure]]:
    """Yield failures seen more than once, keyed so that the newest not met by a probe is greatest."""
    for index, point in enumerate(evidence):
        if failure := point.shown.failure:
            neighbours = evidence[max(0, index - 1) : index] + evidence[index + 1 : index + 2]
            if len(point.counted) > 1 or not neighbours or any(map(point.is_like, neighbours)):
                yield not point.attempts[0].probe, version_key(point.build), failure


def _passes_for_a_fix(points: list[Point]) -> int:
    """Count the passes that prove a fix: for a bug ever seen flaky, enough to make luck unlikely."""
    flaky = [point for point in points if point.verdict == "flaky"]
    if not flaky:
        return _PASSES_FOR_A_FIX
    # The rate comes from few attempts, so half of it is assumed.
    rate = sum(point.failures for point in flaky) / sum(len(point.counted) for point in flaky) / 2
    least, most = _PASSES_FOR_A_FLAKY_FIX
    return min(most, max(least, math.ceil(math.log(_CHANCE_OF_A_FALSE_FIX) / math.log(1 - rate))))


def _mark_fallbacks(evidence: list[Point]) -> None:
    breaks_when_failing = None
    for point in evidence:
        if point.is_reference:
            breaks_when_failing = point.shown.graph_breaks or 0
        elif point.verdict == "pass":
            has_new_break = (
                breaks_when_failing is not None and (point.shown.graph_breaks or 0) > breaks_when_failing
            )
            point.fallback = is_fallback(point.verdict, point.shown.graphs) or has_new_break


def _require_repeats(history: History, passes: int) -> Step | None:
    """Fill in the steps and their required attempts. Return the step after the last reference failure."""
    evidence = history.evidence
    fix = None
    failing = None
    for point in evidence:
        if point.verdict == "flaky":
            point.required = _ATTEMPTS_FOR_A_RATE
        if point.is_reference:
            failing, fix = point, None
        elif point.verdict == "pass" and failing and fix is None:
            fix = Step("fixed", failing, point)
            point.required = passes
    history.steps = verdict_steps(evidence)
    for step in history.steps:
        for point in (step.before, step.after):
            is_luck = passes > _PASSES_FOR_A_FIX and step.type != "changed" and point.verdict == "pass"
            point.required = max(point.required, passes if is_luck else _ATTEMPTS_FOR_A_DIFFERENCE)
    return fix


def _standing(evidence: list[Point], fix: Step | None, references: set[Failure]) -> Standing:
    if not evidence:
        return Standing("unknown")
    last = evidence[-1]
    failing = [point for point in evidence if point.is_reference]
    layer = failing[-1].layer if failing else None
    undecided = Standing("unknown", as_of=last.build, layer=layer)
    if last.verdict == "flaky":
        return Standing("flaky", last.build, last.build, layer=layer)
    if last.verdict == "fail":
        # Another failure hides the bug: it is taken to be still there only if no pass has come since.
        if not failing or fix or not last.is_confirmed:
            return undecided
        passed = max((i for i, point in enumerate(evidence) if point.verdict == "pass"), default=-1)
        since = next(point for point in evidence[passed + 1 :] if point.is_reference)
        return Standing("failing", since.build, last.build, layer=layer)
    if fix:
        if not fix.is_confirmed:
            return undecided
        # Passes on a machine that has never shown the failure do not extend the claim.
        newest = next(point for point in reversed(evidence) if point.platform == fix.after.platform)
        if newest.verdict != "pass":
            return undecided
        return Standing("fixed", fix.after.build, newest.build, last.fallback or newest.fallback, layer)
    shown_elsewhere = any(a.kind and a.failure in references for point in evidence for a in point.attempts)
    awaited = any(point.verdict == "fail" and not point.is_confirmed for point in evidence)
    if shown_elsewhere or (awaited and not references):
        return undecided
    return Standing("never_reproduced", as_of=last.build, fallback=last.fallback)


def _requests(history: History, fix: Step | None) -> list[Request]:
    pairs = [(step.before, step.after) for step in history.steps if not step.is_confirmed]
    if fix and not (fix.is_confirmed and fix.after.platform == history.evidence[-1].platform):
        pairs.append((fix.before, fix.after))
    pairs += [(p, p) for p in history.evidence if p.verdict == "flaky" and not p.is_confirmed]
    return [
        Request(point.build, wanted, before.build, after.build)
        for before, after in pairs
        for point in (before, after)
        if (wanted := point.missing_attempts(history.platform, point.required))
    ]
