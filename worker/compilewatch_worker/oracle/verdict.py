"""Decides a script's verdict. A pass is whatever survives every reason to say something else."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from compilewatch_common.vocabulary import Way
from compilewatch_worker.harness.recording import MAKING
from compilewatch_worker.oracle import budgets, endings, obstacles, refusals
from compilewatch_worker.oracle.assertions import block_at
from compilewatch_worker.oracle.case import Case, Judgement, fail, skip
from compilewatch_worker.oracle.comparison import CallComparison
from compilewatch_worker.oracle.excuses import Excuses
from compilewatch_worker.oracle.notes import notes
from compilewatch_worker.oracle.trace import Call, Ending

NO_COMPILED_CALL, SKIPPED_BY_PYTEST = "makes no compiled call", "pytest skipped it"
_SOUND_SLOPE, _WRONG_SLOPE = 0.01, 0.05
"""How far backward may be from forward's slope: in eager, for the test to apply, and when compiled."""


def judge(case: Case) -> Judgement:
    """Give the verdict, running only the passes that it takes."""
    found = _first_verdict(case)
    if case.moved_from and found.verdict in ("pass", "fail"):
        move = f"moved from {case.moved_from.upper()} to {case.device.upper()}"
        return replace(found, reason=f"{move}, {found.reason}")
    return found


def _first_verdict(case: Case) -> Judgement:
    return (
        obstacles.other_device(case)
        or obstacles.our_fault(case, case.eager)
        or _unusable_in_eager(case)
        or obstacles.our_fault(case, case.compiled)
        or _observed_failure(case)
        or refusals.missing_refusal(case)
        or budgets.broken_count(case)
        or (None if case.compiled.succeeded else obstacles.confinement(case, case.compiled))
        or endings.failure(case)
        or _reason_not_to_pass(case)
        or _lasting_difference(case)
        or budgets.broken_time(case)
        or Judgement("pass", "; ".join(["compiled behaviour matches eager", *notes(case)]))
    )


def _unusable_in_eager(case: Case) -> Judgement | None:
    eager = case.eager
    calls = [call for call in eager.calls.values() if call.is_compiled]
    if eager.raised and eager.raised.type in ("Skipped", "XFailed"):
        return skip(f"{SKIPPED_BY_PYTEST}: {eager.raised.message[:200]}")
    if not (eager.succeeded and calls) and (denied := obstacles.confinement(case, eager)):
        return denied
    if eager.died and MAKING not in eager.unfinished:
        return skip(f"{eager.death} even in eager" if eager.exceeded else f"broken in eager: {eager.death}")
    if not calls and eager.raised and case.compiled.calls and case.compiled.succeeded:
        return None  # It checks something about compiling before its first call.
    if not calls and eager.raised and case.compiled.raised and case.evidence.identity().succeeded:
        return None  # What `torch.compile` returned fails before any call, where the original works.
    if not calls:
        return skip("broken in eager" if eager.raised else NO_COMPILED_CALL, eager.raised)
    if not eager.has_used(case.device):
        return skip("no compiled call involves a CUDA tensor")
    return None


def _observed_failure(case: Case) -> Judgement | None:
    """Find the first call that differs, or a crash."""
    eager, compiled = case.eager, case.compiled
    if endings.is_broken(case):
        return skip("broken in eager", eager.raised)
    for error in compiled.errors:
        if not refusals.is_asked_for(case.bug, error):
            return fail("error", error.signature, f"the compiler raised {error.brief}", error.traceback)
    for name, way, want in _named_calls(case):
        got = compiled.calls.get(want.key)
        is_alike = not want.adrift if got is None else got.raised and not refusals.is_expected(case, got)
        if want.raised and is_alike and refusals.is_absent(want.raised, case.bug):
            return skip("needs something that is absent here", want.raised)
        if got and (failure := _differing_call(case, name, way, want, got)):
            return replace(failure, call=want.key)
    if compiled.died or compiled.has_crashed_child:
        last = next((key for key in eager.calls if key in compiled.unfinished), None)
        way = eager.calls[last].way if last else compiled.way
        reason = f"{compiled.death} only when compiled"
        if compiled.exceeded == "time":
            return fail("timeout", "timeout", reason, way=way)
        return replace(fail("crash", compiled.death, reason, way=way), call=last)
    return None


def _named_calls(case: Case) -> Iterator[tuple[str, Way, Call]]:
    """Yield eager's calls with their names in signatures. Each lane and way counts its own."""
    numbers: Counter[tuple[str, Way, str]] = Counter()
    latest: dict[str, tuple[str, Way]] = {}
    for call in sorted(case.eager.calls.values(), key=lambda call: call.lane):
        numbers[call.lane, call.way, call.kind] += 1
        number = numbers[call.lane, call.way, call.kind]
        name, way = f"{call.kind} {number}", call.way
        if call.is_compiled:
            latest[call.lane] = name, way
        elif call.lane in latest:
            name, way = f"the backward of {latest[call.lane][0]}", latest[call.lane][1]
        # Which worker of a pool met a failure is chance.
        yield f"a {call.kind} in a {call.lane.split()[-2]}" if call.lane else name, way, call


def _differing_call(case: Case, name: str, way: Way, want: Call, got: Call) -> Judgement | None:
    comparison = CallComparison(want.key, case)
    if not comparison.is_possible:
        return None
    if bool(want.raised) != bool(got.raised) and (other := case.other) and _ends_alike(other, got):
        case, want = other, other.eager.calls[want.key]
        comparison = CallComparison(want.key, case)
    way = "compiled_autograd" if "compiled_autograd" in got.marks else way
    if got.raised and not want.raised and not refusals.is_expected(case, got):
        if got.kind == "step" and not got.made and got.raised.is_at_the_door:
            return skip("needs something that is absent here", got.raised)
        return obstacles.confinement(case, case.compiled) or fail(
            "error", got.raised.signature, f"{name} raised {got.raised.brief}", got.raised.traceback, way
        )
    if want.raised and not got.raised and "plain_operators" in want.marks:
        return skip("plain Python cannot do what its higher-order operator does", want.raised)
    if want.raised and not got.raised:
        reason = f"{name} returned, but in eager it raises {want.raised.brief}"
        signature = refusals.as_failure(want.raised).signature
        return obstacles.confinement(case, case.eager) or fail(
            "missing_error", signature, reason, want.raised.traceback, way
        )
    if not endings.is_demanded(case, want.key) and (difference := comparison.first_difference()):
        signature = f"{difference.aspect} of {difference.path} in {name}"
        failure = fail("wrong", signature, f"{signature}: {difference.detail}", case.quote(want.line), way)
        return replace(failure, elements=difference.elements)
    return None


def _ends_alike(case: Case, got: Call) -> bool:
    """Say whether eager's call returns as the compiled one does, or raises what it raises."""
    want = case.eager.calls.get(got.key)
    if want is None or not (want.raised and got.raised):
        return want is not None and want.raised is got.raised
    return want.raised.type == got.raised.type or want.raised.message in got.raised.message


def _reason_not_to_pass(case: Case) -> Judgement | None:
    eager, compiled = case.eager, case.compiled
    if refusals.was_refused(case):
        return None
    is_random = any(call.generators for call in eager.calls.values())
    if not is_random and _has_missed_a_call(case):
        return skip("the script takes another path when compiled, so some calls were not compared")
    shared = [key for key, call in eager.calls.items() if key in compiled.calls and call.is_compiled]
    is_its_own_judge = compiled.succeeded and (case.bug.meta.test or not eager.succeeded) and compiled.calls
    if not (is_its_own_judge or any(CallComparison(key, case).is_possible for key in shared)):
        return skip("no call had inputs of the same shape in both passes")
    if eager.died:
        return skip(f"broken in eager: {eager.death}")
    if (
        shared
        and all(eager.calls[key].raised for key in shared)
        and (denied := obstacles.confinement(case, eager))
    ):
        return denied
    return refusals.unclear_refusal(case) or endings.failing_in_eager(case)


def _has_missed_a_call(case: Case) -> bool:
    """Say whether only eager reached a call, other than in a block that an expected exception cut short."""
    calls = case.compiled.calls.values()
    reached = {call.line for call in calls}
    cut_short = [case.checks.catcher(call.lines) for call in calls if refusals.is_expected(case, call)]
    return any(
        not (call.line in reached or call.adrift or block_at(cut_short, call.lines))
        for call in case.eager.calls.values()
    )


def _kept_alive(eager: Ending, compiled: Ending) -> str | None:
    """Name a weak reference that is dead in eager and alive when compiled, at a look or at the end."""
    for expected, got in zip(eager.looks, compiled.looks, strict=False):
        if expected.line != got.line:
            break  # The passes have gone different ways.
        if got.is_alive and not expected.is_alive:
            return got.name
    return next(
        (name for name, lives in compiled.alive.items() if lives and eager.alive.get(name) is False), None
    )


def _lasting_difference(case: Case) -> Judgement | None:
    """Find what shows only once the script has ended: a kept object, or random numbers that are off."""
    eager, compiled = case.eager, case.compiled
    if eager.ending and compiled.ending and (kept := _kept_alive(eager.ending, compiled.ending)):
        reason = f"the object behind the weak reference {kept} stays alive only when compiled"
        return fail("wrong", f"lifetime of {kept}", reason, way=compiled.way)
    for name, way, call in _named_calls(case):
        control, errors = eager.draws.get(call.key), compiled.draws.get(call.key, [])
        if control and max(control) < _SOUND_SLOPE and sum(error > _WRONG_SLOPE for error in errors) > 1:
            signature = f"gradient of the random draw in {name}"
            reason = (
                f"{signature}: backward is {max(errors):.0%} off the slope of forward under the same draw"
            )
            return fail("wrong", signature, reason, way=way)
        for found in compiled.lopsided.get(call.key, []):
            if Excuses(call.key, case).is_drawn(found.path) and not CallComparison(
                call.key, case
            ).depends_on_the_answer(found.path):
                signature = f"value of {found.path} in {name}"
                sides = f"{found.eager:.3g} in eager and {found.compiled:.3g} compiled"
                return fail(
                    "wrong",
                    signature,
                    f"{signature}: over many draws, its {found.statistic} is {sides}",
                    way=way,
                )
    return None
