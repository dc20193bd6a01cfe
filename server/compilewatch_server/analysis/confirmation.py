"""What must be run before a difference is believed, and what may stand in for a build that is gone."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import dropwhile, takewhile
from operator import is_not

from compilewatch_common.versions import version_key
from compilewatch_server.analysis.history import History, Request
from compilewatch_server.analysis.points import Point
from compilewatch_server.analysis.steps import Step, verdict_steps

_ATTEMPTS_FOR_A_DIFFERENCE = 2
_PASSES_FOR_A_FIX = 3
_ATTEMPTS_FOR_A_RATE = 5
_CHANCE_OF_A_FALSE_FIX = 0.01
_PASSES_FOR_A_FLAKY_FIX = (10, 100)


def passes_for_a_fix(points: list[Point]) -> int:
    """Count the passes that prove a fix: for a bug ever seen flaky, enough to make luck unlikely."""
    flaky = [point for point in points if point.verdict == "flaky"]
    if not flaky:
        return _PASSES_FOR_A_FIX
    # The rate comes from few attempts, so half of it is assumed.
    rate = sum(point.failures for point in flaky) / sum(len(point.counted) for point in flaky) / 2
    least, most = _PASSES_FOR_A_FLAKY_FIX
    return min(most, max(least, math.ceil(math.log(_CHANCE_OF_A_FALSE_FIX) / math.log(1 - rate))))


def require_repeats(history: History, passes: int) -> Step | None:
    """Fill in the steps and their required attempts. Return the step after the last reference failure."""
    evidence = list(history.evidence)
    while True:
        fix = _last_fix(evidence)
        steps = (step for step in verdict_steps(evidence) if not step.is_the_harness)
        history.steps = [_with_earlier_repeats(step, passes) for step in steps]
        for point in evidence:
            if point.verdict == "flaky":
                point.required = max(point.required, _ATTEMPTS_FOR_A_RATE)
        if fix:
            fix.after.required = passes
        for step in (each for each in history.steps if not each.confirmed_on):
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


def _with_earlier_repeats(step: Step, passes: int) -> Step:
    """Keep a difference confirmed after the machine has changed, if both its builds were repeated on one.

    A fix, and any step of a bug that has been flaky, must still be proved by the attempts that count now.
    """
    if step.type == "fixed" or passes > _PASSES_FOR_A_FIX:
        return step
    before, after = (end.repeated_under(_ATTEMPTS_FOR_A_DIFFERENCE) for end in (step.before, step.after))
    earlier = (name for name, _ in before & after if {name} != {step.before.platform, step.after.platform})
    return step._replace(confirmed_on=min(earlier, default=None))


def _last_fix(evidence: list[Point]) -> Step | None:
    fix, failing = None, None
    for point in evidence:
        if point.is_reference:
            failing, fix = point, None
        elif point.verdict == "pass" and failing and fix is None:
            fix = Step("fixed", failing, point)
    return None if fix and fix.is_the_harness else fix


def fixes_after_fallbacks(history: History, passes: int) -> Iterator[Step]:
    """Yield a step to the first build that compiles the bug rightly, after each fallback to eager."""
    for step in history.steps:
        if not (step.type == "fixed" and step.after.fallback and step.is_confirmed):
            continue
        before, later = step.after, dropwhile(partial(is_not, step.after), history.evidence)
        for point in takewhile(lambda each: not each.is_reference, later):
            if point.verdict != "pass" or point.platform != before.platform:
                continue
            if point.fallback:
                before = point
                continue
            # Imported history is taken as it is: surety is not worth installing old releases for.
            wanted = replace(point, required=max(point.required, 1 if point.shown.imported else passes))
            if wanted.is_confirmed or not point.is_broken:
                point.required = wanted.required
                yield Step("fixed", before, point, last_failure=step.before)
                break


def _is_lost(point: Point, history: History) -> bool:
    """Say whether a point needs further attempts, and its build can no longer be run."""
    return point.is_broken and bool(point.missing_attempts(history.platform, point.required))


def _has_like(evidence: list[Point], point: Point, offset: int) -> bool:
    index = offset + next(index for index, each in enumerate(evidence) if each is point)
    return 0 <= index < len(evidence) and evidence[index].is_like(point)


def with_witness(step: Step, history: History, others: list[History]) -> Step:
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


def what_is_missing(fix: Step, history: History) -> str:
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


def requests_for(history: History, fix: Step | None) -> list[Request]:
    pairs = [(step.before, step.after) for step in history.steps if not step.is_confirmed]
    if fix and not (fix.is_confirmed and fix.after.platform == history.evidence[-1].platform):
        pairs.append((fix.before, fix.after))
    pairs += [(p, p) for p in history.evidence if p.verdict == "flaky" and not p.is_confirmed]
    if not pairs:
        return _first_repeat(history)
    return [
        Request(point.build, wanted, before.build, after.build)
        for before, after in pairs
        for point in (before, after)
        if (wanted := point.missing_attempts(history.platform, point.required))
    ]


def _first_repeat(history: History) -> list[Request]:
    """Ask for a nightly's failure to be repeated now, if none was, since its wheel will vanish."""
    failing = [point for point in history.evidence if point.is_reference]
    if not failing or failing[-1] is not history.evidence[-1]:
        return []
    point = failing[-1]
    if point.shown.imported or point.is_broken or not version_key(point.build).is_devrelease:
        return []
    if not all(each.missing_attempts(history.platform, _ATTEMPTS_FOR_A_DIFFERENCE) for each in failing):
        return []
    wanted = point.missing_attempts(history.platform, _ATTEMPTS_FOR_A_DIFFERENCE)
    return [Request(point.build, wanted, point.build, point.build)]
