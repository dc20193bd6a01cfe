"""Decides whether an exception is the failure, is what the script asked for, or says nothing."""

import base64
import re

from compilewatch_common.bugs import Bug, Metadata
from compilewatch_common.signatures import (
    DEVICE_ASSERT,
    Failure,
    clean_message,
    exception_signature,
    is_reported,
    path_in_torch,
    symptom,
    words,
)
from compilewatch_worker.oracle.assertions import block_at
from compilewatch_worker.oracle.case import Case, Judgement, fail, skip
from compilewatch_worker.oracle.trace import Call, Raised, Trace

_ABSENT_TYPES = frozenset(("AttributeError", "ImportError", "ModuleNotFoundError", "NameError"))
ABSENT = re.compile(
    r"unexpected keyword argument|invalid combination of arguments|positional argument|"
    r"not compiled with \w+|No CUDA GPUs|no NVIDIA driver|not linked with support|has been removed|"
    r"is now removed|no longer supported|Could not run '.*' with arguments from"
)
NOT_RAISED = re.compile(r"^(\w+) not raised|DID NOT RAISE (?:<class ')?(?:\w+\.)*(\w+)|^Did not raise when")
_REQUESTS = {
    r"\bgraph_break\b": r"Call to `torch._dynamo.graph_break|(skip function|call_function) graph_break\b",
    r"\bdisable\b": r"torch\.(compiler|_dynamo)\.disable\(\)(`d| wrapped) function",
}
"""How a script asks for a graph break, and how Dynamo then refuses under `fullgraph`."""


def as_failure(raised: Raised) -> Failure:
    """Describe eager's exception without its frame, which is only the Python door to an operator."""
    return Failure("missing_error", exception_signature(raised.type, raised.message))


def is_absent(raised: Raised, bug: Bug) -> bool:
    """Say whether an exception only means that this build lacks something that the script uses."""
    if bug.meta.reported_error and is_reported(as_failure(raised), bug.meta):
        return False
    return raised.type in _ABSENT_TYPES or bool(ABSENT.search(clean_message(raised.message)))


def is_asked_for(bug: Bug, raised: Raised | None) -> bool:
    """Say whether this is the exception that `expects_refusal` names."""
    text = bug.meta.expects_refusal
    if not (text and raised):
        return False
    is_same = is_reported(Failure("error", raised.signature), Metadata(reported_error=text))
    return is_same or text.rpartition(".")[2] in raised.types


def is_expected(case: Case, call: Call) -> bool:
    """Say whether a compiled call's exception is one that the script waits for, and not its bug."""
    if is_asked_for(case.bug, call.raised):
        return True
    if not (call.raised and (_is_waited_for(case, call) or _is_caught_on_request(case, call.raised))):
        return False
    meta = case.bug.meta
    return not (meta.reported_kind == "error" and is_reported(Failure("error", call.raised.signature), meta))


def _is_waited_for(case: Case, call: Call) -> bool:
    """Say whether a call lies in a block that expects an exception, or eager failed for want of one."""
    after_it = (stop.raised for stop in case.eager.stops if stop.after == call.key)
    return bool(block_at(case.checks.expecting, call.lines)) or any(
        NOT_RAISED.search(each.message) for each in after_it
    )


def _is_caught_on_request(case: Case, raised: Raised) -> bool:
    """Say whether Dynamo refused a graph break that the script asked for, and the script caught that."""
    is_caught = all(stop.raised.text != raised.text for stop in case.compiled.stops)
    if not (is_caught and "Unsupported" in raised.types) or path_in_torch(raised.traced_file):
        return False
    code = "".join(
        [
            case.bug.code,
            *(base64.b64decode(each).decode(errors="replace") for each in case.bug.files.values()),
        ]
    )
    return any(
        re.search(said, raised.message) and re.search(asked, code) for asked, said in _REQUESTS.items()
    )


def was_refused(case: Case) -> bool:
    return any(is_asked_for(case.bug, raised) for raised in case.compiled.exceptions)


def missing_refusal(case: Case) -> Judgement | None:
    """Fail a script whose `expects_refusal` was not raised although every call was reached."""
    if not case.bug.meta.expects_refusal or was_refused(case):
        return None
    if not case.eager.succeeded and not case.compiled.succeeded:
        return None  # It stopped short, perhaps before the call that should be refused.
    reason = f"the compiler should refuse with {case.bug.meta.expects_refusal}, and does not"
    return fail(*symptom("expects_refusal"), reason, way=case.compiled.way)


def unclear_refusal(case: Case) -> Judgement | None:
    """Skip a script whose call raises in both passes, unless raising is what the bug asks for."""
    meta, eager, compiled = case.bug.meta, case.eager, case.compiled
    pairs = [
        (call.raised, other.raised, is_expected(case, other))
        for key, call in eager.calls.items()
        if call.raised and (other := compiled.calls.get(key)) and other.raised and not other.made
    ]
    is_about_eager = meta.reported_kind == "missing_error" and not (
        meta.expects_refusal or case.checks.expecting
    )
    if is_about_eager and not any(is_reported(as_failure(want), meta) for want, *_ in pairs):
        return skip(
            "eager does not raise the exception that the bug is about", pairs[0][0] if pairs else None
        )
    for want, got, expected in pairs:
        if expected and compiled.succeeded:
            continue
        if meta.reported_kind not in ("missing_error", "crash") and (
            meta.reported_kind or eager.ended_in_a_call
        ):
            return skip("broken in eager", want)
        same_type = want.type == got.type and not (got.from_compiler and got.type == "AssertionError")
        if not (same_type or _words(want, eager) & _words(got, compiled)):
            return skip("eager refuses the call, but compiled fails for another reason", got)
    return None


def _words(raised: Raised, trace: Trace) -> frozenset[str]:
    """Return the words of an exception. A GPU's kernel prints those of its assertion instead."""
    printed = DEVICE_ASSERT in raised.message and re.search(r"Assertion `(.+)` failed", trace.output)
    return words(printed[1] if printed else raised.message)
