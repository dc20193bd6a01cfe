"""A bug's history in every channel, and what must still be run before it can be believed."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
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
    missing: str = ""
    """In a sentence, the run that would settle an `unknown` status and that can no longer be made."""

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
    for history in histories.values():
        ran = [point for point in history.points if point.verdict != "infra"]
        newest = max((point.harness_version for point in ran), default=0)
        for point in ran:
            point.is_outdated = point.harness_version < newest
    everywhere = [point for history in histories.values() for point in history.evidence]
    references = _reference_failures(histories.values(), meta)
    layers = {a.failure: a.layer for point in everywhere for a in point.attempts if a.layer and a.failure}
    layer_of = cache(lambda one: next((x for other, x in layers.items() if same_failure(one, other)), None))
    for point in (point for point in everywhere if point.failures):
        own = next((attempt for attempt in point.counted if attempt.failure in references), None)
        point.shown, point.is_reference = own or point.shown, own is not None
        point.layer = point.shown.layer or layer_of(point.shown.failure)
    passes = _passes_for_a_fix(everywhere)
    fixes = {}
    for name, history in histories.items():
        _mark_fallbacks(history.evidence)
        fixes[name] = _require_repeats(history, passes)
    for name, history in histories.items():
        others = [other for other in histories.values() if other is not history]
        history.steps = [_with_witness(step, history, others) for step in history.steps]
        fix = (found := fixes[name]) and _with_witness(found, history, others)
        history.standing = _standing(history.evidence, fix, references)
        history.requests += _requests(history, fix)
        if fix and history.standing.status == "unknown":
            history.missing = _missing(fix, history)
    return histories


def _reference_failures(histories: Collection[History], meta: Metadata) -> set[Failure]:
    attempts = (a for history in histories for point in history.evidence for a in point.attempts if a.kind)
    seen = set(filter(None, {attempt.failure for attempt in attempts}))
    if meta.describes_failure:
        direct = {failure for failure in seen if is_reported(failure, meta)}
    else:
        believed = [each for history in histories for each in _believed_failures(history.evidence)]
        direct = {max(believed)[-1]} if believed else set()
    # One step further finds the releases whose wording is too far from the report's, but no drift.
    return {failure for failure in seen if any(same_failure(failure, other) for other in direct)}


def _believed_failures(evidence: list[Point]) -> Iterator[tuple[bool, bool, Version, Failure]]:
    """Yield what may be the bug's failure. The greatest is the newest seen twice, and not only by a probe."""
    for index, point in enumerate(evidence):
        failure, is_own = point.shown.failure, not point.attempts[0].probe
        if failure and not point.shown.is_the_builds:
            neighbours = evidence[max(0, index - 1) : index] + evidence[index + 1 : index + 2]
            is_repeated = len(point.counted) > 1 or not neighbours or any(map(point.is_like, neighbours))
            if is_repeated or is_own:
                yield is_repeated, is_own, version_key(point.build), failure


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
    evidence = list(history.evidence)
    while True:
        fix = _last_fix(evidence)
        history.steps = [step for step in verdict_steps(evidence) if not step.is_the_harness]
        for point in evidence:
            if point.verdict == "flaky":
                point.required = max(point.required, _ATTEMPTS_FOR_A_RATE)
        if fix:
            fix.after.required = passes
        for step in history.steps:
            for point in (step.before, step.after):
                is_luck = passes > _PASSES_FOR_A_FIX and step.type != "changed" and point.verdict == "pass"
                point.required = max(point.required, passes if is_luck else _ATTEMPTS_FOR_A_DIFFERENCE)
        # A step reaches over an end that cannot be run any more, to a like build that may be.
        spare = [
            end
            for step in history.steps
            for end, outwards in ((step.before, -1), (step.after, 1))
            if not step.is_confirmed and _is_lost(end, history) and _has_like(evidence, end, outwards)
        ]
        if not spare:
            return fix
        evidence = [point for point in evidence if point is not spare[0]]


def _last_fix(evidence: list[Point]) -> Step | None:
    fix, failing = None, None
    for point in evidence:
        if point.is_reference:
            failing, fix = point, None
        elif point.verdict == "pass" and failing and fix is None:
            fix = Step("fixed", failing, point)
    return None if fix and fix.is_the_harness else fix


def _is_lost(point: Point, history: History) -> bool:
    """Say whether a point needs further attempts, and its build can no longer be run."""
    return point.is_broken and bool(point.missing_attempts(history.platform, point.required))


def _has_like(evidence: list[Point], point: Point, offset: int) -> bool:
    index = offset + next(index for index, each in enumerate(evidence) if each is point)
    return 0 <= index < len(evidence) and evidence[index].is_like(point)


def _with_witness(step: Step, history: History, others: list[History]) -> Step:
    """Let a release vouch for a lost nightly's failure, asking for it to be repeated if it must be."""
    lost = step.telling
    if step.is_confirmed or not (lost.is_reference and _is_lost(lost, history)):
        return step
    candidates = [
        (other, point)
        for other in others
        for point in reversed(other.evidence)
        if point.is_reference and point.verdict == "fail" and not version_key(point.build).is_prerelease
    ]
    for _, point in candidates:
        witness = replace(point, required=_ATTEMPTS_FOR_A_DIFFERENCE)
        if (vouched := step._replace(witness=witness)).is_confirmed:
            return vouched
    for other, point in candidates:
        is_outdated = point.harness_version < max(end.harness_version for end in (step.before, step.after))
        wanted = replace(point, is_outdated=is_outdated).missing_attempts(
            history.platform, _ATTEMPTS_FOR_A_DIFFERENCE
        )
        if wanted and other.platform == history.platform and not point.is_broken:
            other.requests.append(Request(point.build, wanted, point.build, point.build))
            break
    return step


def _missing(fix: Step, history: History) -> str:
    """Say which run a fix waits for in vain, or nothing if it can still be made."""
    before, after = fix.before, fix.after
    if not fix.is_confirmed and _is_lost(before, history):
        if before.platform != after.platform:
            lack = "on another machine or compiler"
        else:
            lack = (
                "under an older harness" if before.is_outdated else "but never twice, once in a fresh process"
            )
        return (
            f"{after.build} passes. {before.build} failed {lack}, and can no longer be run. "
            "To call this fixed, the failure must be seen again on an older build or a release."
        )
    if not fix.is_confirmed and _is_lost(after, history):
        return f"{after.build} passed, but can no longer be run to confirm that. A later build must pass too."
    return ""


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
        fallback = last.fallback or newest.fallback
        # A bug that compiles now is fixed since it first did, not since it first fell back to eager.
        later = evidence[next(i for i, point in enumerate(evidence) if point is fix.after) :]
        since = next(
            point
            for point in later
            if fallback
            or (point.verdict == "pass" and not point.fallback and point.platform == newest.platform)
        )
        return Standing("fixed", since.build, newest.build, fallback, layer)
    # Once a harness has passed what an older one failed, the older one's failures prove nothing.
    trusted = max((p.harness_version for p in evidence if p.replaced and not p.failures), default=0)
    attempts = (a for point in evidence for a in point.attempts if a.kind and a.harness_version >= trusted)
    shown_elsewhere = any(attempt.failure in references for attempt in attempts)
    awaited = any(point.verdict == "fail" and not point.is_confirmed for point in evidence)
    if shown_elsewhere or (awaited and not references):
        return undecided
    return Standing("never_reproduced", as_of=last.build, fallback=last.fallback)


def _requests(history: History, fix: Step | None) -> list[Request]:
    pairs = [(step.before, step.after) for step in history.steps if not step.is_confirmed]
    if fix and not (fix.is_confirmed and fix.after.platform == history.evidence[-1].platform):
        pairs.append((fix.before, fix.after))
    pairs += [(p, p) for p in history.evidence if p.verdict == "flaky" and not p.is_confirmed]
    failing = [point for point in history.evidence if point.is_reference]
    if (
        failing
        and failing[-1] is history.evidence[-1]
        and not pairs
        and (request := _first_repeat(failing, history))
    ):
        return [request]
    return [
        Request(point.build, wanted, before.build, after.build)
        for before, after in pairs
        for point in (before, after)
        if (wanted := point.missing_attempts(history.platform, point.required))
    ]


def _first_repeat(failing: list[Point], history: History) -> Request | None:
    """Ask for a nightly's failure to be repeated now, if none was, since its wheel will vanish."""
    point = failing[-1]
    if point.shown.imported or point.is_broken or not version_key(point.build).is_devrelease:
        return None
    if not all(each.missing_attempts(history.platform, _ATTEMPTS_FOR_A_DIFFERENCE) for each in failing):
        return None
    wanted = point.missing_attempts(history.platform, _ATTEMPTS_FOR_A_DIFFERENCE)
    return Request(point.build, wanted, point.build, point.build)
