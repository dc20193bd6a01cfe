"""Makes one attempt at one bug: its verdict, layer, timings and log."""

import contextlib
import logging
from pathlib import Path

from compilewatch_common.explanations import Explanation
from compilewatch_common.jobs import MOST_TESTS, Collected, Outcome, Task, Timings
from compilewatch_common.signatures import same_failure
from compilewatch_common.variants import VariantReport
from compilewatch_worker.explaining.explainer import explain
from compilewatch_worker.explaining.trials import Follower
from compilewatch_worker.harness.recording import read_events
from compilewatch_worker.oracle.case import Judgement, Variation
from compilewatch_worker.oracle.layers import failing_layer
from compilewatch_worker.oracle.verdict import judge
from compilewatch_worker.running.laboratory import Laboratory
from compilewatch_worker.running.passes import Bench, Extras, Kernels, Passes
from compilewatch_worker.system.machine import InfraError
from compilewatch_worker.varying.varier import vary

log = logging.getLogger(__name__)


def attempt(
    bench: Bench, task: Task, folder: Path, extras: Extras, follower: Follower | None = None
) -> Outcome:
    passes = Passes(bench, task.bug, folder, extras, task.fresh, task.timed, _kernels(bench, task))
    if task.collect:
        return _collect(passes, task.collect)
    case = passes.case
    judgement = judge(case)
    failure, layer = judgement.failure, None
    if failure and task.layered is not None and not any(same_failure(failure, old) for old in task.layered):
        layer = failing_layer(judgement, lambda backend: judge(passes.varied(Variation(backend)).case))
    explanation, variants = _study(passes, judgement, task, follower or Follower())
    layer = explanation.culprit.layer if explanation else layer
    compiled = passes.done.get("compiled")
    counted = compiled if compiled and compiled.calls else None
    # A compiler that rightly raises has not left the code to eager.
    refused = counted.refused_graphs if counted and judgement.verdict == "pass" else 0
    gaps = passes.done["eager"].sandbox_gaps if passes.done else []
    return Outcome(
        verdict=judgement.verdict,
        kind=failure.kind if failure else None,
        signature=passes.storable(failure.signature) if failure else None,
        reason=passes.storable(judgement.reason),
        layer=layer,
        way=judgement.way,
        graphs=counted.graphs or refused if counted else None,
        graph_breaks=counted.breaks if counted else None,
        operators=counted.operators if counted else [],
        dtypes=counted.dtypes if counted else [],
        explanation=explanation,
        variants=variants,
        fresh=task.fresh or passes.needs_fresh,
        timings=_timings(passes, judgement).model_copy(update=case.measured),
        environment=bench.warm.environment.model_copy(update={"sandbox_gaps": gaps, "models": extras.models}),
        log=passes.storable(_log(passes, judgement)),
    )


def _study(
    passes: Passes, judgement: Judgement, task: Task, follower: Follower
) -> tuple[Explanation | None, VariantReport | None]:
    """Explain or vary, if the task asks for it. A script that defeats us must not end the whole job."""
    lab = Laboratory(passes)
    try:
        return (
            explain(lab, judgement, task.explain_for, follower) if task.explain_for else None,
            vary(lab, judgement, task.vary, follower) if task.vary else None,
        )
    except (InfraError, OSError):
        raise
    except Exception as error:
        log.exception("The study of %s failed", task.bug.id)
        note = passes.storable(f"This ended in an error of compilewatch's own: {error!r:.200}")
        verdict, reason = judgement.verdict, passes.storable(judgement.reason)
        return (
            Explanation(verdict=verdict, reason=reason, notes=[note]) if task.explain_for else None,
            VariantReport(verdict=verdict, reason=reason, notes=[note]) if task.vary else None,
        )


def _collect(passes: Passes, files: list[str]) -> Outcome:
    """List the tests in some files. The verdict is `skip`, since nothing was judged."""
    trace, found = passes.collecting(files), None
    for event in (each for each in read_events(trace.folder) if each.get("event") == "collected"):
        with contextlib.suppress(ValueError, KeyError, AttributeError):  # A test file can write anything.
            errors = {name: passes.storable(text) for name, text in event["errors"].items()}
            found = Collected(tests=event["tests"], errors=errors, pins=passes.extras.pins)
    cause = (
        f"there are over {MOST_TESTS:,}"
        if trace.ending
        else trace.death
        if trace.died
        else trace.output.strip().rpartition("\n")[2]
    )
    return Outcome(
        verdict="skip" if trace.started else "infra",
        reason=passes.storable(
            "its tests were listed" if found else f"its tests could not be listed: {cause}"
        ),
        collected=found,
        environment=passes.bench.warm.environment,
        log=passes.storable(trace.output),
    )


def _kernels(bench: Bench, task: Task) -> Kernels | None:
    """Say what the attempt may do with stored kernels. Where compile time is judged, it may take none."""
    reuses = task.reuses_kernels and not (task.fresh or task.bug.meta.max_compile_ratio)
    adds = (reuses or task.timed) and not bench.is_patched
    folder = bench.kernel_store.folder(task.bug.revision) if reuses or adds else None
    return Kernels(folder, reuses, adds) if folder else None


def _timings(passes: Passes, judgement: Judgement) -> Timings:
    compiled = passes.done.get("compiled")
    if compiled is None or judgement.verdict not in ("pass", "fail"):
        return Timings()
    # Where a call raised, the two passes may have timed different calls.
    comparable = not any(call.raised for call in compiled.calls.values())
    slow, fast = (passes.eager().steady, compiled.steady) if comparable else (None, None)
    seconds = sum(call.compile_seconds for call in compiled.calls.values())
    return Timings(
        compile=None if "reused kernels" in compiled.notes else seconds or None,
        eager=slow.median if slow and fast else None,
        eager_spread=slow.spread if slow and fast else None,
        compiled=fast.median if slow and fast else None,
        compiled_spread=fast.spread if slow and fast else None,
        peak_memory=compiled.ending.peak_bytes if compiled.ending else None,
    )


def _log(passes: Passes, judgement: Judgement) -> str:
    parts = [f"{judgement.verdict}: {judgement.reason}"]
    outputs = {name: passes.done[name].output for name in ("compiled", "eager") if name in passes.done}
    if judgement.detail.strip().rpartition("\n")[2] not in "".join(outputs.values()):
        parts.append(judgement.detail.rstrip())
    parts += [f"--- output of the {name} pass ---\n{text.rstrip()}" for name, text in outputs.items() if text]
    return "\n\n".join(parts) + "\n"
