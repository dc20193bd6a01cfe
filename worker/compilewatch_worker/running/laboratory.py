"""Runs an explanation's trials and a script's variants, with the same passes and oracle as any attempt."""

import contextlib
import re
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from compilewatch_common.bugs import Bug
from compilewatch_common.signatures import DEVICE_FAULT, Failure
from compilewatch_common.vocabulary import Way
from compilewatch_worker.builds.kernel_store import Kernels
from compilewatch_worker.explaining.constructs import guard_in
from compilewatch_worker.explaining.tape import Tape
from compilewatch_worker.explaining.trials import Exit, Reading, Stage, Switch, Trial
from compilewatch_worker.harness.recording import read_events
from compilewatch_worker.oracle.case import Judgement, PassOptions
from compilewatch_worker.oracle.refusals import as_failure
from compilewatch_worker.oracle.trace import Trace
from compilewatch_worker.oracle.verdict import judge
from compilewatch_worker.running.passes import Extras, Passes


@dataclass
class Laboratory:
    passes: Passes
    """Those of the attempt at the original script."""

    @property
    def original(self) -> Bug:
        return self.passes.bug

    def first_trial(self, judgement: Judgement) -> Trial:
        return _trial(self.passes, judgement)

    def run(self, bug: Bug, options: PassOptions, seconds: float, fresh: bool = False) -> Trial:
        with self._passes_over(bug, options, seconds) as passes:
            passes.confirming, passes.kernels = fresh, None if fresh else passes.kernels
            return _trial(passes, judge(passes.case))

    def passes_uncompiled(self, bug: Bug, seconds: float) -> bool:
        with self._passes_over(bug, PassOptions(), seconds) as passes:
            return passes.uncompiled().succeeded

    def plain_exit(self, bug: Bug, seconds: float) -> Exit | None:
        with self._passes_over(bug, PassOptions(), seconds) as passes:
            return _exit(passes.plain())

    def rejection(self, bug: Bug, seconds: float) -> Failure | None:
        with self._passes_over(bug, PassOptions(), seconds) as passes:
            eager = passes.eager()
        if eager.died:
            return Failure("crash", eager.death)
        return next(map(as_failure, eager.exceptions), None)

    def calls(self) -> dict[str, Way]:
        every = self.passes.eager().calls.values()
        calls = [call for call in every if call.kind != "step"] or list(every)
        return {call.key: call.way for call in {(each.line, each.kind): each for each in calls}.values()}

    @cached_property
    def _kernels(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.passes.folder))

    @property
    def _keeps_kernels(self) -> bool:
        return bool(self.passes.bench.settings.kernels.budget) and not self.passes.bench.is_patched

    @contextlib.contextmanager
    def _passes_over(self, bug: Bug, options: PassOptions, seconds: float) -> Iterator[Passes]:
        with tempfile.TemporaryDirectory(dir=self.passes.folder, ignore_cleanup_errors=True) as folder:
            passes = replace(self.passes.with_options(options), folder=Path(folder), most_seconds=seconds)
            # Many trials of one study generate the same C++.
            passes.kernels = (
                Kernels(self._kernels, not bug.meta.max_compile_ratio, True) if self._keeps_kernels else None
            )
            if bug is not self.original:
                needs_extras = bug.meta.dependencies or bug.meta.models or bug.meta.test
                passes = replace(passes, bug=bug, extras=passes.extras if needs_extras else Extras(), done={})
            yield passes

    def tape(self, call: str) -> Tape | None:
        calls = list(self.passes.eager().calls.values())
        failing = next(each for each in calls if each.key == call)
        earlier = [each for each in calls[: calls.index(failing) + 1] if each.lane == failing.lane]
        # Saving a program, say, calls nothing. The step that made the program did.
        wanted = [
            each
            for each in earlier
            if each.kind == "call"
            or (
                each.kind == "step"
                and (each.raised or any(v.shape is not None for v in each.outputs.values()))
            )
        ]
        if not wanted:
            return None
        compiled = self.passes.compiled().calls
        is_dynamic = any("dynamic" in compiled[each.key].marks for each in earlier if each.key in compiled)
        is_dynamic |= call not in compiled and "dynamic=True" in self.original.code
        return Tape.read(self.passes.taped(wanted[-1].key), failing.kind == "backward", is_dynamic)


def _trial(passes: Passes, judgement: Judgement) -> Trial:
    """Collect what the passes showed, without this machine's folders."""
    clean, failure = passes.storable, judgement.failure
    judgement = replace(
        judgement,
        reason=clean(judgement.reason),
        detail=clean(judgement.detail),
        failure=failure and Failure(failure.kind, clean(failure.signature)),
    )
    compiled = passes.done.get("compiled")
    if compiled is None:
        return Trial(judgement)
    code, stages, switches, readings, guarded, failed_guards = [], [], [], [], [], []
    for event in read_events(compiled.folder) if passes.options.inspects else ():
        with contextlib.suppress(ValueError, KeyError, TypeError):  # A script can write anything.
            match event["event"]:
                case "code":
                    code.append(str(event["text"]))
                case "stages":
                    stages = [Stage.model_validate(each) for each in event["stages"]]
                case "switch":
                    switches.append(Switch.model_validate(event))
                case "reading":
                    readings.append(Reading.model_validate(event))
                case "guards":
                    guarded.append(frozenset(map(str, event["sources"])))
                case "failed_guard":
                    failed_guards.append(clean(str(event["text"])))
    # An exception of the compiler's is no check for a failure of another kind.
    is_beside = failure and failure.kind != "error" and compiled.ended_in_a_call
    return Trial(
        judgement,
        exit=None if is_beside else _exit(compiled),
        call=compiled.calls.get(judgement.call or "") or passes.eager().calls.get(judgement.call or ""),
        circumstances=(
            *_circumstances(compiled, clean),
            *map(guard_in, failed_guards),
            *(each.function for each in readings if each.raised),
        ),
        readings=readings,
        guarded=guarded,
        failed_guards=failed_guards,
        operators=compiled.operators,
        dtypes=compiled.dtypes,
        graph=clean("\n".join(graph.code for graph in compiled.captured if graph.code)),
        code=clean("\n".join(dict.fromkeys(code))),
        stages=stages,
        switches=switches,
    )


def _exit(trace: Trace) -> Exit | None:
    if trace.succeeded:
        return None
    if trace.raised:
        lines = [] if DEVICE_FAULT in trace.raised.message else trace.raised.lines
        return Exit(trace.raised.type, next(reversed(lines), None))
    return Exit("a crash" if trace.exit_code < 0 and not trace.exceeded else trace.death)


def _circumstances(compiled: Trace, clean: Callable[[str], str]) -> Iterator[object]:
    """Yield each call's arguments and settings, its counts of graphs and breaks, and what it raised."""
    for call in compiled.calls.values():
        given = [
            (path, value.form, value.requires_grad, value.text)
            for path, value in call.before.items()
            if re.fullmatch(r"args\[\d+\]", path)
        ]
        said = call.raised and re.sub(r"(?m)^\s*File .*\n.*|\.py:\d+|#.*", "", clean(call.raised.message))
        yield call.way, call.kind, given, call.states[0], call.graphs, call.breaks, said
