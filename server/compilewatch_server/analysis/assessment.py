"""Works out a bug's history and status in every channel."""

from collections.abc import Collection, Container, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain

from packaging.version import Version

from compilewatch_common.bugs import Metadata
from compilewatch_common.outcomes import has_new_break, is_fallback
from compilewatch_common.signatures import Failure, is_reported, same_failure
from compilewatch_common.versions import version_key
from compilewatch_server.analysis.confirmation import (
    fixes_after_fallbacks,
    passes_for_a_fix,
    requests_for,
    require_repeats,
    what_is_missing,
    with_witness,
)
from compilewatch_server.analysis.history import History, Standing
from compilewatch_server.analysis.points import Attempt, Point, current_platform
from compilewatch_server.analysis.steps import Step

Runs = Mapping[str, Mapping[str, Sequence[Attempt]]]
"""One bug revision's attempts, by channel and then by build, oldest attempt first."""


def assess(runs: Runs, meta: Metadata, unreported: Container[str] = ()) -> dict[str, History]:
    """Work out a bug's history in each channel. The order in which runs were stored does not matter.

    `unreported` are the channels of devices that the bug was not reported on. They learn from the others what
    its failure is, and change nothing in them.
    """
    own = _histories({name: each for name, each in runs.items() if name not in unreported}, meta, [])
    known = [point for history in own.values() for point in history.evidence]
    return own | _histories({name: each for name, each in runs.items() if name in unreported}, meta, known)


def _histories(runs: Runs, meta: Metadata, known: list[Point]) -> dict[str, History]:
    platforms = {channel: current_platform(chain(*builds.values())) for channel, builds in runs.items()}
    histories = {}
    for channel, builds in runs.items():
        points = [Point.of(v, builds[v], platforms[channel]) for v in sorted(builds, key=version_key)]
        histories[channel] = History(points, platforms[channel])
    for history in histories.values():
        ran = [point for point in history.points if point.verdict != "infra"]
        newest = max((point.harness_version for point in ran), default=0)
        for point in ran:
            point.is_outdated = point.harness_version < newest
    everywhere = [point for history in histories.values() for point in history.evidence]
    references = _reference_failures(histories.values(), meta, known)
    layers = {a.failure: a.layer for point in everywhere for a in point.attempts if a.layer and a.failure}
    layer_of = cache(lambda one: next((x for other, x in layers.items() if same_failure(one, other)), None))
    for point in (point for point in everywhere if point.failures):
        own = next((attempt for attempt in point.counted if attempt.failure in references), None)
        point.shown, point.is_reference = own or point.shown, own is not None
        point.layer = point.shown.layer or layer_of(point.shown.failure)
    passes = passes_for_a_fix(everywhere + known)
    fixes = {}
    for name, history in histories.items():
        _mark_fallbacks(history.evidence, known)
        fixes[name] = require_repeats(history, passes)
    for name, history in histories.items():
        others = [other for other in histories.values() if other is not history]
        history.steps = [with_witness(step, history, others) for step in history.steps]
        steps = [*history.steps, *fixes_after_fallbacks(history, passes)]
        history.steps = sorted(steps, key=lambda step: version_key(step.after.build))
        fix = (found := fixes[name]) and with_witness(found, history, others)
        history.standing = _standing(history.evidence, fix, references, bool(meta.suite))
        history.requests += requests_for(history, fix)
        if fix and history.standing.status == "unknown":
            history.missing = what_is_missing(fix, history)
    return histories


def _reference_failures(histories: Collection[History], meta: Metadata, known: list[Point]) -> set[Failure]:
    attempts = (a for history in histories for point in history.evidence for a in point.attempts if a.kind)
    seen = set(filter(None, {attempt.failure for attempt in attempts}))
    if meta.describes_failure:
        direct = {failure for failure in seen if is_reported(failure, meta)}
    elif not (direct := {p.shown.failure for p in known if p.is_reference and p.shown.failure}):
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


def _mark_fallbacks(evidence: list[Point], known: list[Point]) -> None:
    # Moving a script to another device can itself break its graph, and so hide the bug.
    breaks_when_failing = max((p.shown.graph_breaks or 0 for p in known if p.is_reference), default=None)
    for point in evidence:
        if point.is_reference:
            breaks_when_failing = point.shown.graph_breaks or 0
        elif point.verdict == "pass":
            point.fallback = is_fallback(point.verdict, point.shown.graphs) or (
                breaks_when_failing is not None
                and has_new_break(point.shown.graph_breaks, breaks_when_failing)
            )


def _standing(evidence: list[Point], fix: Step | None, references: set[Failure], is_test: bool) -> Standing:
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
        compiled = (
            p for p in later if p.verdict == "pass" and not p.fallback and p.platform == newest.platform
        )
        since = next(iter(later) if fallback else compiled)
        return Standing("fixed", since.build, newest.build, fallback, layer)
    # Once a harness has passed what an older one failed, the older one's failures prove nothing.
    trusted = max((p.harness_version for p in evidence if p.replaced and not p.failures), default=0)
    attempts = (a for point in evidence for a in point.attempts if a.kind and a.harness_version >= trusted)
    shown_elsewhere = any(attempt.failure in references for attempt in attempts)
    awaited = any(point.verdict == "fail" and not point.is_confirmed for point in evidence)
    if shown_elsewhere or (awaited and not references):
        return undecided
    return Standing("passing" if is_test else "never_reproduced", as_of=last.build, fallback=last.fallback)
