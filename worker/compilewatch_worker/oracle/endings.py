"""Judges how the script itself ended: by its own assertions, or by an exception outside any call."""

import re

from compilewatch_worker.oracle import refusals, source
from compilewatch_worker.oracle.assertions import block_at
from compilewatch_worker.oracle.case import Case, Judgement, fail, skip
from compilewatch_worker.oracle.spies import written_by_spies
from compilewatch_worker.oracle.trace import Raised, Trace

_CHECK_TYPES = ("AssertionError", "SystemExit", "Failed")
_COMPARES = re.compile(r"/(torch|numpy)/testing/")
_NOISE = re.compile(r"0x[0-9a-f]+|-?\d*\.\d*(e[+-]?\d+)?|/\S+|(?s:Mismatched elements.*)|\s")
"""What differs between two failures of one check, although the checked facts are the same."""


def is_assertion(case: Case, raised: Raised) -> bool:
    """Say whether the script raised this on purpose."""
    if raised.type in _CHECK_TYPES and not (raised.from_compiler or refusals.ABSENT.search(raised.message)):
        return True
    return bool(raised.lines) and source.is_raise_statement(case.bug.code, raised.lines[-1])


def is_broken(case: Case) -> bool:
    """Say whether eager ended in an accident: not on purpose, and not for want of a call's result."""
    raised = case.eager.raised
    if raised is None or raised.in_making or any(call.raised for call in case.eager.calls.values()):
        return False
    if is_assertion(case, raised) or case.compiled.succeeded:
        return False
    may_be_about_compiling = case.bug.meta.test or _speaks_of_compiling(case)
    return not (may_be_about_compiling and _fails_otherwise(case)) and not case.evidence.identity().succeeded


def failure(case: Case) -> Judgement | None:
    """Find a script that fails only when compiled, although no call differed."""
    eager, compiled, evidence = case.eager, case.compiled, case.evidence
    raised = compiled.raised
    if compiled.succeeded or refusals.is_asked_for(case.bug, raised):
        return None
    if not (eager.succeeded or _fails_otherwise(case) or evidence.identity().succeeded):
        return None
    if case.other and case.other.eager.manner.pretends and raised and _twin(case.other.eager, raised):
        return skip("the script fails wherever its code is told that it is being compiled", raised)
    is_about_compiling = not eager.succeeded or (
        raised and block_at(case.checks.about_compiling, raised.lines)
    )
    if case.moved_from and is_about_compiling and source.reads_generated_code(case.own_code):
        return skip(f"the script checks the code that is generated for {case.moved_from.upper()}", raised)
    if raised and (block := block_at(case.checks.expecting, raised.lines)):
        if is_assertion(case, raised):
            return _unmet_expectation(case, raised, block)
    elif raised and is_about_compiling and not raised.from_compiler and refusals.is_absent(raised, case.bug):
        return skip("the script's own assertion cannot be made", raised)
    if any(call.generators for call in eager.calls.values()) and evidence.with_eager_random().succeeded:
        return None
    if raised is None or (raised.type in _CHECK_TYPES and not raised.from_compiler):
        cause = raised.brief if raised else f"exit status {compiled.exit_code}"
        reason = f"the script's own assertion fails only when compiled: {cause}"
        return fail("wrong", "check in the script", reason, raised.traceback if raised else "", compiled.way)
    return fail(
        "error", raised.signature, f"only when compiled, {raised.brief}", raised.traceback, compiled.way
    )


def _fails_otherwise(case: Case) -> bool:
    """Say whether a script that fails in both passes fails when compiled for a reason that eager lacks.

    A check about compiling, such as of a counter, cannot hold in eager. What it says when compiled counts.
    """
    eager, raised = case.eager, case.compiled.raised
    if raised is None or eager.raised is None or eager.ended_in_a_call:
        return False
    twin = _twin(eager, raised)
    if twin is None:
        return True
    if any(call.raised and call.raised.text == twin.text for call in eager.calls.values()):
        return False
    if _NOISE.sub("", twin.text) != _NOISE.sub("", raised.text):
        return True
    # pytest's message shows the values that were checked. A script's own may not.
    is_bare = is_assertion(case, raised) and not (case.bug.meta.test or _is_a_comparison(raised))
    return is_bare and _speaks_of_compiling(case) and not _insists(case)


def is_demanded(case: Case, key: str) -> bool:
    """Say whether a test asks a call for other tensors than eager gives, as a test of a graph pass may."""
    after_it = (stop.raised for stop in case.eager.stops if stop.after == key)
    is_refused_in_eager = any(_is_a_comparison(each) and "Tensor-likes" in each.message for each in after_it)
    return bool(case.bug.meta.test) and case.compiled.succeeded and is_refused_in_eager


def _twin(eager: Trace, raised: Raised) -> Raised | None:
    """Find the exception with which eager failed at the same place."""
    for stop in eager.stops:
        shared = zip(reversed(stop.raised.lines), reversed(raised.lines), strict=False)
        if bool(stop.raised.lines) == bool(raised.lines) and all(one == other for one, other in shared):
            return stop.raised
    return None


def _speaks_of_compiling(case: Case) -> bool:
    return bool(case.checks.about_compiling or written_by_spies(case.own_code))


def _is_a_comparison(raised: Raised) -> bool:
    return any(_COMPARES.search(file) for file, _ in raised.frames)


def failing_in_eager(case: Case) -> Judgement | None:
    """Skip a script that fails in eager, unless it is about compiling or insists on a bug that is gone."""
    eager, compiled = case.eager, case.compiled
    if eager.succeeded or eager.ended_in_a_call or refusals.is_asked_for(case.bug, eager.raised):
        return None
    if compiled.succeeded and (case.bug.meta.test or not _insists(case)):
        return None
    lines = eager.raised.lines if eager.raised else []
    ends_alike = not compiled.succeeded and lines == (compiled.raised.lines if compiled.raised else [])
    if ends_alike and not source.has_work_after(case.bug.code, lines) and _insists(case):
        return None
    return skip(
        f"the script's own assertion fails {'in both passes' if ends_alike else 'in eager'}", eager.raised
    )


def _insists(case: Case) -> bool:
    """Say whether the assertion that fails in eager would hold if the compiled call went wrong."""
    raised = case.eager.raised
    if raised and _is_a_comparison(raised):
        return False
    if raised and raised.lines and case.checks.claims_a_difference(raised.lines[-1]):
        return True
    return any(case.evidence.spoilt(how).succeeded for how in ("values", "raise"))


def _unmet_expectation(case: Case, raised: Raised, block: range) -> Judgement | None:
    inside = [key for key, call in case.compiled.calls.items() if set(call.lines) & set(block)]
    pairs = [(case.eager.calls[key], case.compiled.calls[key]) for key in inside if key in case.eager.calls]
    if not pairs or any(
        want.raised and got.raised and want.raised.text == got.raised.text for want, got in pairs
    ):
        return skip("the script's own assertion fails in eager", raised)
    missing, way = refusals.NOT_RAISED.search(raised.message), pairs[-1][1].way
    if missing is None:
        reason = f"the exception is not the one that the script expects: {raised.brief}"
        return fail("wrong", "check in the script", reason, raised.traceback, way)
    if case.bug.meta.broad_kind == "error":
        return None  # The exception that it waits for is the bug.
    name = missing[1] or missing[2] or "an exception"
    return fail(
        "missing_error", name, f"the script expects {name}, which is not raised", raised.traceback, way
    )
