"""Decides a script's verdict. A pass is whatever survives every reason to say something else."""

import re
import signal
from dataclasses import dataclass
from typing import Protocol

from compilewatch_common.bugs import Bug
from compilewatch_common.signatures import Failure, clean_message, exception_signature, is_reported, words
from compilewatch_common.vocabulary import Device, Kind, Verdict
from compilewatch_worker.oracle import source
from compilewatch_worker.oracle.comparison import CallComparison
from compilewatch_worker.oracle.trace import Call, Raised, Trace

_ABSENT_TYPES = frozenset(("AttributeError", "ImportError", "ModuleNotFoundError", "NameError"))
_ABSENT = re.compile(
    r"unexpected keyword argument|invalid combination of arguments|positional argument|"
    r"not compiled with \w+|No CUDA GPUs|no NVIDIA driver|not linked with support|has been removed|"
    r"is now removed|no longer supported|Could not run '.*' with arguments from"
)
_OUR_FAULT = re.compile(
    r"No space left on device|Disk quota exceeded|InvalidCxxCompiler|Killed signal terminated program|"
    r"Failed to find C compiler|Python\.h: No such file|\[Errno 13\] Permission denied"
)


class Evidence(Protocol):
    """The passes over one script. Each is run when it is first asked for."""

    def eager(self) -> Trace: ...

    def compiled(self) -> Trace: ...

    def references(self) -> list[Trace]: ...

    def identity(self) -> Trace: ...

    def with_eager_random(self) -> Trace: ...


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    reason: str
    failure: Failure | None = None
    detail: str = ""


def judge(bug: Bug, device: Device, vector_bits: int | None, evidence: Evidence) -> Judgement:
    return (
        _unusable_in_eager(device, evidence.eager())
        or _our_fault(bug, vector_bits, evidence.compiled())
        or _observed_failure(bug, evidence)
        or _failure_of_the_script(evidence)
        or _reason_not_to_pass(bug, evidence)
        or Judgement("pass", "compiled behaviour matches eager")
    )


def _fail(kind: Kind, signature: str, reason: str, detail: str = "") -> Judgement:
    return Judgement("fail", reason, Failure(kind, signature), detail)


def _skip(reason: str, raised: Raised | None = None) -> Judgement:
    if raised is None:
        return Judgement("skip", reason)
    return Judgement("skip", f"{reason}: {_brief(raised)}", detail=raised.traceback)


def _brief(raised: Raised) -> str:
    return f"{raised.type}: {raised.message.strip().partition(chr(10))[0][:200]}".removesuffix(": ")


def _unusable_in_eager(device: Device, eager: Trace) -> Judgement | None:
    if problem := _not_started(eager):
        return problem
    if eager.raised and _is_the_harness(eager.raised):
        return _harness_broke(eager.raised)
    if eager.died:
        return _skip(f"broken in eager: {_death(eager)}")
    calls = [call for call in eager.calls.values() if call.kind == "call"]
    if not calls:
        return _skip("broken in eager" if eager.raised else "makes no compiled call", eager.raised)
    devices = {value.device for call in calls for value in (call.before | call.outputs).values()}
    if device == "cuda" and "cuda" not in devices:
        return _skip("no compiled call involves a CUDA tensor")
    return None


def _is_the_harness(raised: Raised) -> bool:
    """Say whether an exception came from taking notes, not from the call that was being watched."""
    return any(re.search(r"/harness/(snapshot|randomness|recording)\.py$", file) for file, _ in raised.frames)


def _harness_broke(raised: Raised) -> Judgement:
    return Judgement(
        "infra", f"the harness does not work on this build: {_brief(raised)}", None, raised.traceback
    )


def _not_started(trace: Trace) -> Judgement | None:
    if trace.started:
        return None
    cause = "; ".join(trace.sandbox_gaps) or trace.output.strip().rpartition("\n")[2]
    return Judgement("infra", f"the run could not start: {cause}")


def _our_fault(bug: Bug, vector_bits: int | None, compiled: Trace) -> Judgement | None:
    for raised in (*compiled.errors, *(call.raised for call in compiled.calls.values())):
        if (
            raised
            and raised.from_compiler
            and (found := _OUR_FAULT.search(f"{raised.type} {raised.message}"))
        ):
            return Judgement("infra", f"this machine cannot compile: {found[0]}", detail=raised.traceback)
    if compiled.raised and _is_the_harness(compiled.raised):
        return _harness_broke(compiled.raised)
    probed = compiled.ending.vector_bits if compiled.ending else None
    if probed is not None and probed < (vector_bits or 0) and "vec_isa_ok" not in bug.script.lower():
        return Judgement("infra", f"Inductor's probe lost this CPU's {vector_bits}-bit vector instructions")
    return _not_started(compiled)


def _observed_failure(bug: Bug, evidence: Evidence) -> Judgement | None:
    eager, compiled = evidence.eager(), evidence.compiled()
    if _is_broken(bug, eager) and not evidence.identity().succeeded:
        return _skip("broken in eager", eager.raised)
    for error in compiled.errors:
        return _fail("error", error.signature, f"the compiler raised {_brief(error)}", error.traceback)
    number = 0
    for key, want in eager.calls.items():
        number += want.kind == "call"
        got = compiled.calls.get(key)
        if want.raised and _is_absent(want.raised, bug) and (got is None or got.raised):
            return _skip("needs something that is absent here", want.raised)
        if got is None:
            continue
        comparison = CallComparison(key, eager, compiled, evidence.references, bug.meta)
        if not comparison.is_possible:
            continue
        name = f"call {number}" if want.kind == "call" else f"the backward of call {number}"
        if failure := _differing_exception(name, want, got):
            return failure
        if not want.raised and (difference := comparison.first_difference()):
            signature = f"{difference.aspect} of {difference.path} in {name}"
            line = "".join(bug.code.split("\n")[want.line - 1 : want.line]).strip()
            return _fail("wrong", signature, f"{signature}: {difference.detail}", f"The call: {line}")
    if compiled.died:
        cause = _death(compiled)
        if compiled.exceeded == "time":
            return _fail("timeout", "timeout", f"{cause} only when compiled")
        return _fail("crash", cause, f"{cause} only when compiled")
    return None


def _differing_exception(name: str, want: Call, got: Call) -> Judgement | None:
    if got.raised and not want.raised:
        return _fail(
            "error", got.raised.signature, f"{name} raised {_brief(got.raised)}", got.raised.traceback
        )
    if want.raised and not got.raised:
        reason = f"{name} returned, but in eager it raises {_brief(want.raised)}"
        return _fail("missing_error", _refusal(want.raised).signature, reason, want.raised.traceback)
    return None


def _failure_of_the_script(evidence: Evidence) -> Judgement | None:
    """Find a script that fails only when compiled, although no call differed."""
    eager, compiled = evidence.eager(), evidence.compiled()
    if compiled.succeeded or not (eager.succeeded or evidence.identity().succeeded):
        return None
    if any(call.generators for call in eager.calls.values()) and evidence.with_eager_random().succeeded:
        return None
    raised = compiled.raised
    if raised is None or (raised.type in ("AssertionError", "SystemExit") and not raised.from_compiler):
        cause = _brief(raised) if raised else f"exit status {compiled.exit_code}"
        reason = f"the script's own check fails only when compiled: {cause}"
        return _fail("wrong", "check in the script", reason, raised.traceback if raised else "")
    return _fail("error", raised.signature, f"only when compiled, {_brief(raised)}", raised.traceback)


def _reason_not_to_pass(bug: Bug, evidence: Evidence) -> Judgement | None:
    eager, compiled = evidence.eager(), evidence.compiled()
    is_random = any(call.generators for call in eager.calls.values())
    reached = {call.line for call in compiled.calls.values()}
    if not is_random and any(call.line not in reached for call in eager.calls.values()):
        return _skip("the script takes another path when compiled, so some calls were not compared")
    shared = [key for key, call in eager.calls.items() if key in compiled.calls and call.kind == "call"]
    if not any(CallComparison(key, eager, compiled, list, bug.meta).is_possible for key in shared):
        return _skip("no call had inputs of the same shape in both passes")
    if problem := _unclear_refusal(bug, eager, compiled):
        return problem
    if eager.succeeded or _ended_in_a_call(eager):
        return None
    # A script may insist on the bug, and so fail in eager and on a fixed build alike.
    lines = eager.raised.lines if eager.raised else []
    ends_alike = not compiled.succeeded and lines == (compiled.raised.lines if compiled.raised else [])
    if not ends_alike or source.has_work_after(bug.code, lines) or source.has_opaque_checks(bug.code):
        return _skip("the script's own check fails in eager", eager.raised)
    return None


def _unclear_refusal(bug: Bug, eager: Trace, compiled: Trace) -> Judgement | None:
    """Skip a script whose call raises in both passes, unless raising is what the bug asks for."""
    kind = bug.meta.reported_kind
    pairs = [
        (call.raised, other.raised)
        for key, call in eager.calls.items()
        if call.raised and (other := compiled.calls.get(key)) and other.raised
    ]
    if kind == "missing_error" and not any(is_reported(_refusal(want), bug.meta) for want, _ in pairs):
        return _skip(
            "eager does not raise the exception that the bug is about", pairs[0][0] if pairs else None
        )
    for want, got in pairs:
        if kind not in ("missing_error", "crash") and (kind or _ended_in_a_call(eager)):
            return _skip("broken in eager", want)
        same_type = want.type == got.type and not (got.from_compiler and got.type == "AssertionError")
        if not (same_type or words(want.message) & words(got.message)):
            return _skip("eager refuses the call, but compiled fails for another reason", got)
    return None


def _refusal(raised: Raised) -> Failure:
    """Describe eager's exception without its frame, which is only the Python door to an operator."""
    return Failure("missing_error", exception_signature(raised.type, raised.message))


def _is_absent(raised: Raised, bug: Bug) -> bool:
    if bug.meta.reported_error and is_reported(_refusal(raised), bug.meta):
        return False
    return raised.type in _ABSENT_TYPES or bool(_ABSENT.search(clean_message(raised.message)))


def _is_broken(bug: Bug, eager: Trace) -> bool:
    """Say whether eager ended in an accident: not on purpose, and not for want of a call's result."""
    raised = eager.raised
    if raised is None or any(call.raised for call in eager.calls.values()):
        return False
    is_check = raised.type in ("AssertionError", "SystemExit") and not _ABSENT.search(raised.message)
    return not (is_check or (raised.lines and source.is_raise_statement(bug.code, raised.lines[-1])))


def _ended_in_a_call(trace: Trace) -> bool:
    last = next(reversed(trace.calls.values())).raised
    return bool(
        last and trace.raised and (last.type, last.message) == (trace.raised.type, trace.raised.message)
    )


def _death(trace: Trace) -> str:
    if trace.exceeded:
        return f"over the {trace.exceeded} limit"
    if -trace.exit_code in list(signal.Signals):
        return signal.Signals(-trace.exit_code).name
    return f"exit status {trace.exit_code} inside a call"
