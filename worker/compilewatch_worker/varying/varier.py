"""Judges a script's variants, confirms those that fail, and groups them by cause."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice
from typing import Protocol

from compilewatch_common.bugs import Bug
from compilewatch_common.signatures import Failure, same_failure
from compilewatch_common.similarity import EVERYDAY
from compilewatch_common.tasks import Vary
from compilewatch_common.variants import MAX_VARIANT_CHARACTERS, Variant, VariantReport
from compilewatch_common.vocabulary import Way
from compilewatch_worker.explaining import framing
from compilewatch_worker.explaining.program import Program
from compilewatch_worker.explaining.trials import (
    PLAIN,
    Follower,
    Lab,
    OutOfTime,
    Trial,
    Trials,
    seconds_until,
)
from compilewatch_worker.oracle.case import Judgement, PassOptions
from compilewatch_worker.varying.drafts import Draft, drafts
from compilewatch_worker.varying.neighbours import standalone

_MOST_CALLS = 2
_ANY_DIFFERENCE = Failure("wrong", "value")
_NO_KERNEL = "NoValidChoicesError"
"""Inductor rightly raises this when the script's options allow no kernel that suits a variant."""


class VariantLab(Lab, Protocol):
    def run(self, bug: Bug, options: PassOptions, seconds: float, fresh: bool = False) -> Trial: ...

    def rejection(self, bug: Bug, seconds: float) -> Failure | None:
        """Run a script in eager alone, and return the first thing that went wrong."""

    def calls(self) -> dict[str, Way]:
        """List the keys of the original's calls, the last from each line, or its steps if it has none."""


def vary(lab: VariantLab, judgement: Judgement, task: Vary, follower: Follower) -> VariantReport:
    """Judge variants of the original script, until there are enough or the time is up."""
    report = VariantReport(verdict=judgement.verdict, reason=lab.first_trial(judgement).judgement.reason)
    if judgement.verdict not in ("pass", "fail"):
        return report
    if lab.original.meta.expects_refusal:
        return report.model_copy(update={"notes": ["Nothing says which variants should be refused too."]})
    varier = _Varier(lab, time.monotonic() + task.seconds)
    programs = _programs(lab, judgement)
    unchanged = [Draft("", each, lab.original).bug() for each in programs]
    waiting = _distinct(drafts(lab.original, programs, task.seed), [lab.original, *unchanged])
    pool = ThreadPoolExecutor(follower.jobs)
    try:
        while batch := list(islice(waiting, min(2 * follower.jobs, task.count - len(report.variants)))):
            for variant in pool.map(varier.judged, batch):
                if variant:
                    follower.progress(f"{variant.change}: {variant.verdict}")
                more = (
                    {"variants": [*report.variants, variant]} if variant else {"dropped": report.dropped + 1}
                )
                follower.varied(report := report.model_copy(update=more))
    except OutOfTime:
        return report.model_copy(update={"notes": ["The time budget ended before every variant was tried."]})
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # Ctrl-C must not wait for a compile.
    return report


def _programs(lab: VariantLab, judgement: Judgement) -> list[Program]:
    """Tape the failing call, or else the script's last few, each as a program of its own."""
    calls, original, found = lab.calls(), lab.original, []
    keys = [judgement.call] if judgement.call in calls else list(reversed(calls))[:_MOST_CALLS]
    for key in filter(None, keys):
        if calls[key] in framing.WAYS and (tape := lab.tape(key)) and tape.steps:
            frame = framing.Frame.of(original.code, calls[key], _ANY_DIFFERENCE, None, tape.is_dynamic)
            if "Unsupported" not in (original.meta.reported_error or ""):
                # A variant may rightly need a graph break.
                frame = replace(
                    frame, options=tuple(each for each in frame.options if "fullgraph" not in each)
                )
            program = Program(tape, frame, tape.steps, keeps_gradient_strides=original.meta.compare_strides)
            found.append(standalone(program))
    # A backward pass is taped as its forward call, which then says nothing more.
    return [
        each for n, each in enumerate(found) if each.operators not in [other.operators for other in found[:n]]
    ]


def _distinct(every: Iterator[Draft], known: list[Bug]) -> Iterator[Draft]:
    """Leave out the drafts that repeat another, that change nothing, or that would not fit in one file."""
    seen = {bug.code for bug in known}
    for draft in every:
        bug = draft.bug()
        if bug.code not in seen and not bug.files and 2 * len(bug.script) <= MAX_VARIANT_CHARACTERS:
            seen.add(bug.code)
            yield draft


class _Varier:
    def __init__(self, lab: VariantLab, deadline: float) -> None:
        self._lab, self._deadline = lab, deadline
        self._own_rejection = lab.rejection(lab.original, deadline - time.monotonic())
        self._reported = lab.original.meta.reported_error or ""

    def judged(self, draft: Draft) -> Variant | None:
        """Judge a draft. Return None if eager rejects it otherwise than the original, or its options do."""
        rejection, own = self._lab.rejection(draft.bug(), seconds_until(self._deadline)), self._own_rejection
        seconds_until(self._deadline)
        if rejection and not (own and same_failure(rejection, own)):
            return None
        bug = draft.bug(rejection=rejection)
        trial = self._run(bug)
        judgement = trial.judgement
        found = {"change": draft.change, "verdict": judgement.verdict, "reason": judgement.reason}
        if (failure := judgement.failure) is None:
            return Variant(**found, script=bug.script)
        if failure.signature.startswith(_NO_KERNEL) and _NO_KERNEL not in self._reported:
            return None
        trials, cause = Trials(self._lab, judgement, 1), _cause(failure, draft.operators)
        trials.deadline = self._deadline
        checked = draft.checked(failure, trial)
        proved = next(filter(trials.fails_in_plain_python, checked), None)
        bug = proved or checked[0]
        # Plain Python's run has been in a new interpreter already.
        if not (trials.reproduces(bug) and (proved or trials.is_same(self._run(bug, fresh=True)))):
            found |= {"verdict": "flaky", "reason": f"it did not fail so each time: {judgement.reason}"}
        elif not proved:
            found["reason"] = (
                f"{judgement.reason}; only `compilewatch check` shows this, and plain Python does not"
            )
        return Variant(**found, **failure._asdict(), cause=cause, script=bug.script)

    def _run(self, bug: Bug, fresh: bool = False) -> Trial:
        trial = self._lab.run(bug, PLAIN, seconds_until(self._deadline), fresh)
        seconds_until(self._deadline)  # One that was cut short shows nothing.
        return trial


def _cause(failure: Failure, operators: list[str]) -> str:
    """Word what failures are grouped by. A wrong result's signature says too little by itself."""
    if failure.is_exception:
        return failure.signature
    what = f"wrong {failure.signature.split()[0]}" if failure.kind == "wrong" else failure.signature
    telling = [name for name in operators if name not in EVERYDAY] or operators
    return f"{what} in {'the backward of ' * ('backward' in failure.signature)}{', '.join(telling[:8])}"
