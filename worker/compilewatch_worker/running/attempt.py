"""Makes one attempt at one bug: its verdict, layer, timings and log."""

import re
from pathlib import Path

from compilewatch_common.jobs import Outcome, Task, Timings, storable
from compilewatch_common.signatures import Failure, same_failure
from compilewatch_common.vocabulary import Layer, Way
from compilewatch_worker.oracle.case import Case, Judgement
from compilewatch_worker.oracle.verdict import judge
from compilewatch_worker.running.passes import Bench, Extras, Passes

_LAYER_BY_BACKEND: dict[str, Layer] = {"eager": "dynamo", "aot_eager": "aotautograd"}


def attempt(bench: Bench, task: Task, folder: Path, extras: Extras) -> Outcome:
    passes = Passes(bench, task.bug, folder, extras, task.fresh, task.timed)
    case = _case(passes)
    judgement = judge(case)
    failure, layer = judgement.failure, None
    if failure and task.layered is not None and not any(same_failure(failure, old) for old in task.layered):
        layer = _failing_layer(passes, failure, judgement.way or "compile")
    compiled = passes.done.get("compiled")
    counted = compiled if compiled and compiled.calls else None
    gaps = passes.done["eager"].sandbox_gaps if passes.done else []
    return Outcome(
        verdict=judgement.verdict,
        kind=failure.kind if failure else None,
        signature=_storable(failure.signature, passes) if failure else None,
        reason=_storable(judgement.reason, passes),
        layer=layer,
        way=judgement.way,
        graphs=counted.graphs if counted else None,
        graph_breaks=counted.breaks if counted else None,
        fresh=task.fresh or passes.needs_fresh,
        timings=_timings(passes, judgement).model_copy(update=case.measured),
        environment=bench.warm.environment.model_copy(update={"sandbox_gaps": gaps, "models": extras.models}),
        log=_storable(_log(passes, judgement), passes),
    )


def _case(passes: Passes) -> Case:
    return Case(passes.bug, passes.bench.device, passes.bench.warm.facts.vector_bits, passes)


def _failing_layer(passes: Passes, failure: Failure, way: Way) -> Layer | None:
    """Find the first layer with which the failure shows. Return None if another failure hides it."""
    if way in ("aoti", "inductor"):
        return "inductor"
    if way in ("export", "higher_order"):  # These take no backend.
        return "dynamo" if "_dynamo/" in failure.signature else "aotautograd"
    for backend, layer in _LAYER_BY_BACKEND.items():
        judgement = judge(_case(passes.with_backend(backend)))
        if judgement.failure and same_failure(judgement.failure, failure):
            return layer
    return "inductor" if judgement.verdict == "pass" or "_inductor/" in failure.signature else None


def _timings(passes: Passes, judgement: Judgement) -> Timings:
    compiled = passes.done.get("compiled")
    if compiled is None or judgement.verdict not in ("pass", "fail"):
        return Timings()
    # Where a call raised, the two passes may have timed different calls.
    comparable = not any(call.raised for call in compiled.calls.values())
    slow, fast = (passes.eager().steady, compiled.steady) if comparable else (None, None)
    return Timings(
        compile=sum(call.compile_seconds for call in compiled.calls.values()) or None,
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


def _storable(text: str, passes: Passes) -> str:
    """Remove this machine's folders from a text, and whatever a database or JSON cannot hold."""
    text = re.sub(rf"{re.escape(str(passes.folder))}/\w+/", "", text)
    warm = passes.bench.warm
    folders = {
        str(path)
        for path in (*warm.facts.paths, *passes.extras.packages, *passes.extras.readable, warm.cache)
        if len(path.parts) > 2
    }
    for folder in sorted(folders, key=len, reverse=True):
        text = text.replace(folder, f".../{Path(folder).name}")
    return storable(text)
