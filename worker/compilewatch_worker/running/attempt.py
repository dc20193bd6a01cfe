"""Carries out one task on a warm build, and makes its result."""

import contextlib
import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from compilewatch_common.explanations import Explanation
from compilewatch_common.outcomes import Outcome
from compilewatch_common.signatures import same_failure
from compilewatch_common.tasks import (
    MOST_TESTS,
    Explain,
    Explained,
    Judge,
    Listing,
    ListTests,
    Result,
    Task,
    Varied,
    Vary,
)
from compilewatch_common.variants import VariantReport
from compilewatch_common.vocabulary import Layer
from compilewatch_worker.builds.kernel_store import Kernels
from compilewatch_worker.explaining.explainer import explain
from compilewatch_worker.explaining.trials import Follower
from compilewatch_worker.harness.recording import read_events
from compilewatch_worker.oracle.case import Judgement, PassOptions
from compilewatch_worker.oracle.layers import failing_layer
from compilewatch_worker.oracle.verdict import judge
from compilewatch_worker.running.laboratory import Laboratory
from compilewatch_worker.running.passes import Bench, Extras, Passes
from compilewatch_worker.running.placement import placed
from compilewatch_worker.running.projects import Projects
from compilewatch_worker.running.timings import timings
from compilewatch_worker.system.machine import InfraError
from compilewatch_worker.varying.varier import vary

log = logging.getLogger(__name__)
R = TypeVar("R", Explanation, VariantReport)


def attempt(bench: Bench, task: Task, folder: Path, extras: Extras, follower: Follower) -> Result:
    """Carry out a task of any sort in a folder of its own."""
    passes = Passes(bench, Projects.with_file(task.bug, extras), folder, extras)
    match task:
        case Judge():
            return _judge(passes, task)
        case Explain():
            found = _study(passes, Explanation, lambda lab, own: explain(lab, own, task, follower))
            return found if isinstance(found, Outcome) else Explained(explanation=found)
        case Vary():
            report = _study(passes, VariantReport, lambda lab, own: vary(lab, own, task, follower))
            return report if isinstance(report, Outcome) else Varied(report=report)
        case ListTests():
            return _list_tests(passes, task.arguments)


def _judge(passes: Passes, task: Judge) -> Outcome:
    passes = placed(replace(passes, confirming=task.fresh, timed=task.timed, kernels=_kernels(passes, task)))
    case = passes.case
    judgement = judge(case)
    failure, layer = judgement.failure, None
    if failure and task.finds_layer and not any(same_failure(failure, old) for old in task.known_failures):
        layer = failing_layer(
            judgement, lambda backend: judge(passes.with_options(PassOptions(backend)).case)
        )
    return _outcome(passes, judgement, layer, case.measured)


def _outcome(
    passes: Passes, judgement: Judgement, layer: Layer | None, measured: Mapping[str, Any]
) -> Outcome:
    failure, compiled = judgement.failure, passes.done.get("compiled")
    counted = compiled if compiled and compiled.calls else None
    # A compiler that rightly raises has not left the code to eager.
    refused = counted.refused_graphs if counted and judgement.verdict == "pass" else 0
    gaps = passes.eager().sandbox_gaps if passes.done else []
    facts = {"sandbox_gaps": gaps, "models": passes.extras.models}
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
        fresh=passes.confirming or passes.needs_fresh,
        moved_from=passes.moved_from,
        timings=timings(passes, judgement).model_copy(update=measured),
        environment=passes.bench.warm.environment.model_copy(update=facts),
        log=passes.storable(_log(passes, judgement)),
    )


def _study(passes: Passes, report: type[R], study: Callable[[Laboratory, Judgement], R]) -> R | Outcome:
    """Judge a script, and then explain or vary it. If that raises, the report says so and no more."""
    passes = placed(passes)
    judgement = judge(passes.case)
    if judgement.verdict == "infra":
        return _outcome(passes, judgement, None, {})
    try:
        found: R = study(Laboratory(passes), judgement)
    except (InfraError, OSError):
        raise
    except Exception as error:
        log.exception("The study of %s failed", passes.bug.id)
        note = passes.storable(f"This ended in an error of compilewatch's own: {error!r:.200}")
        return report(verdict=judgement.verdict, reason=passes.storable(judgement.reason), notes=[note])
    if passes.moved_from:
        source, target = passes.moved_from.upper(), passes.bench.device.upper()
        note = f"The script was moved from {source} to {target}, and all of this holds for {target} only."
        return found.model_copy(update={"notes": [*found.notes, note]})
    return found


def _list_tests(passes: Passes, arguments: list[str]) -> Listing | Outcome:
    trace = passes.collecting(arguments)
    for event in reversed([each for each in read_events(trace.folder) if each.get("event") == "collected"]):
        with contextlib.suppress(ValueError, KeyError, AttributeError):  # A test file can write anything.
            errors, skipped = (
                {name: passes.storable(text) for name, text in event[key].items()}
                for key in ("errors", "skipped")
            )
            return Listing(
                tests=event["tests"],
                left_out=event["left_out"],
                errors=errors,
                skipped=skipped,
                pins=passes.extras.pins,
                log=passes.storable(trace.output),
            )
    last_words = trace.death if trace.died else trace.output.strip().rpartition("\n")[2]
    cause = f"there are over {MOST_TESTS:,}" if trace.ending else last_words
    return Outcome(
        verdict="skip" if trace.started else "infra",
        reason=passes.storable(f"its tests could not be listed: {cause}"),
        environment=passes.bench.warm.environment,
        log=passes.storable(trace.output),
    )


def _kernels(passes: Passes, task: Judge) -> Kernels | None:
    """Say what the attempt may do with stored kernels. Where compile time is judged, it may take none."""
    reuses = task.reuses_kernels and not (task.fresh or task.bug.meta.max_compile_ratio)
    adds = (reuses or task.timed) and not passes.bench.is_patched
    return passes.bench.kernel_store.of(passes.bug.revision, reuses, adds)


def _log(passes: Passes, judgement: Judgement) -> str:
    parts = [f"{judgement.verdict}: {judgement.reason}"]
    outputs = {name: passes.done[name].output for name in ("compiled", "eager") if name in passes.done}
    if judgement.detail.strip().rpartition("\n")[2] not in "".join(outputs.values()):
        parts.append(judgement.detail.rstrip())
    parts += [f"--- output of the {name} pass ---\n{text.rstrip()}" for name, text in outputs.items() if text]
    return "\n\n".join(parts) + "\n"
