"""Puts together what an attempt has measured."""

from collections import Counter

from compilewatch_common.compile_work import WORK_FIELDS
from compilewatch_common.outcomes import Timings
from compilewatch_worker.oracle.case import Judgement
from compilewatch_worker.oracle.trace import Trace
from compilewatch_worker.running.passes import Passes


def timings(passes: Passes, judgement: Judgement) -> Timings:
    """Read the figures of the compiled pass and, if the attempt is timed, of the timed one."""
    compiled = passes.done.get("compiled")
    if compiled is None or compiled.ending is None or judgement.verdict not in ("pass", "fail"):
        return Timings()
    seconds = sum(each.seconds for each in compiled.compiling)
    # Counting would take a second pass, slower still, and the bug has its `compile_ratio`.
    is_too_slow = judgement.failure is not None and judgement.failure.kind == "slow_compile"
    return Timings(
        compile=None if "reused kernels" in compiled.notes else seconds or None,
        peak_memory=compiled.ending.peak_bytes,
        **(_measured(passes.with_timings()) if passes.timed and not is_too_slow else {}),
    )


def _measured(timed: Trace) -> dict[str, float]:
    if not (timed.ending and timed.compiling):
        return {}
    found: dict[str, float] = {
        "kernels": sum(each.kernels for each in timed.compiling),
        "code_bytes": timed.code_bytes,
    }
    if all(each.calls is not None for each in timed.compiling):
        calls = sum((Counter(each.calls) for each in timed.compiling), Counter())
        found |= {name: calls[layer] for layer, name in WORK_FIELDS.items()} | {"compile_work": calls.total()}
    # Where a call raised, the one that was timed is not the script's last.
    if timed.steady and not any(call.raised for call in timed.calls.values()):
        found |= timed.steady.model_dump()
    return found
