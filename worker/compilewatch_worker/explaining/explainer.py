"""Explains one failure, step by step, within a time budget."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import replace

from compilewatch_common.bugs import Bug
from compilewatch_common.explanations import Explanation
from compilewatch_common.tasks import Explain
from compilewatch_worker.explaining.culprit_search import CulpritSearch
from compilewatch_worker.explaining.editing import with_code
from compilewatch_worker.explaining.findings import Findings
from compilewatch_worker.explaining.repro import Repro, ReproSearch
from compilewatch_worker.explaining.trials import INSPECTED, Follower, Lab, OutOfTime, Trial, Trials
from compilewatch_worker.oracle.case import Judgement, PassOptions

_SHARE_FOR_REDUCING = 0.6
_SECONDS_TO_CONFIRM = 300
"""A repro is confirmed even if that takes this long beyond the budget."""
_REPEATS = [
    PassOptions(setup=f"import gc; gc.freeze(); gc.collect(); gc.set_threshold({pace}, 0, 0)")
    for pace in (1000, 1500)
]
"""Each collects garbage at other moments, since a few failures hang on that, and so on chance."""
_NO_COLLECTING = "import gc\n\ngc.disable()  # A collection at the right moment hides the failure.\n\n"
_UNCHECKED = (
    "No check was found with which plain Python shows this failure. Use `compilewatch check` on the script."
)


def explain(lab: Lab, judgement: Judgement, task: Explain, follower: Follower) -> Explanation:
    """Explain the original script's failure, if it has one, in about the task's time at most."""
    first = lab.first_trial(judgement)
    if judgement.failure is None:
        return Explanation(verdict=judgement.verdict, reason=first.judgement.reason)
    return _Explainer(lab, first, follower).run(task)


class _Explainer:
    def __init__(self, lab: Lab, first: Trial, follower: Follower) -> None:
        self._progress = follower.progress
        self._trials = Trials(lab, first.judgement, follower.jobs)
        self._trials.remember(lab.original, first)
        self._findings = Findings(lab.original, first, follower)
        self._repros = ReproSearch(lab, first, self._trials, self._keep_smaller)
        self._culprits = CulpritSearch(self._findings, self._trials)

    def run(self, task: Explain) -> Explanation:
        findings, started, inspected = self._findings, time.monotonic(), None
        end = started + task.seconds
        with self._until(started + task.seconds * _SHARE_FOR_REDUCING, "before the script was fully reduced"):
            self._culprits.find_layer()
            layer = findings.best.culprit.layer
            self._progress(f"It fails in {layer or 'no one layer'}: {findings.best.reason}")
            if task.reduces and (why_not := self._repros.reduce(layer)):
                findings.note(why_not)
        with self._until(max(end, time.monotonic()) + _SECONDS_TO_CONFIRM, "before a repro was confirmed"):
            inspected = self._confirm()
        if inspected:
            with self._until(end, "before the search for the culprit and a workaround was over"):
                self._progress("Looking for the culprit and a workaround")
                self._culprits.run(inspected)
        elif findings.best.verdict == "fail":
            findings.keep(Repro(findings.original), findings.first)
        if findings.best.verdict == "fail":
            self._culprits.fall_back()
        return findings.best

    @contextlib.contextmanager
    def _until(self, deadline: float, when: str) -> Iterator[None]:
        self._trials.deadline = deadline
        try:
            yield
        except OutOfTime:
            self._findings.note(f"The time budget ended {when}.")

    def _keep_smaller(self, repro: Repro) -> None:
        if (lines := repro.bug.code.count("\n")) < self._findings.repro.bug.code.count("\n"):
            self._progress(f"Down to {lines} lines")
        self._findings.keep(repro, Trial(self._findings.first.judgement))

    def _confirm(self) -> Trial | None:
        """Settle on a repro that fails every time, and return its trial, or None if there is none."""
        self._progress("Checking that it fails under plain Python, and every time")
        findings, trials = self._findings, self._trials
        repro, is_proved = self._choose()
        if not (is_proved or repro.bug.meta.test):
            findings.note(_UNCHECKED)
        missed = self._misses(repro.bug)
        if missed and is_proved and (steady := self._without_collecting(repro.bug)):
            repro = replace(repro, bug=steady)
        elif missed:
            reason = f"the failure is flaky: it did not show in {missed} of {len(_REPEATS)} further attempts"
            findings.best = Explanation(verdict="flaky", reason=reason, **findings.failure._asdict())
            return None
        inspected = trials.run(repro.bug, INSPECTED)
        evidence = inspected if trials.is_same(inspected) else trials.run(repro.bug)
        findings.keep(repro, evidence, checks_itself=is_proved)
        return evidence

    def _choose(self) -> tuple[Repro, bool]:
        """Choose the smallest script that fails, under plain Python if any does, and say if one does."""
        trials = self._trials
        candidates = [each for each in self._repros.candidates() if not each.bug.meta.test]
        if proved := next((each for each in candidates if trials.fails_in_plain_python(each.bug)), None):
            return proved, True
        smaller = (each for each in candidates if each.is_reduced and trials.reproduces(each.bug))
        return next(smaller, Repro(self._findings.original)), False

    def _without_collecting(self, bug: Bug) -> Bug | None:
        """Return the script with garbage collection turned off, if it then fails every time."""
        new = with_code(bug, _NO_COLLECTING + bug.code)
        return new if new and not self._misses(new) and self._trials.fails_in_plain_python(new) else None

    def _misses(self, bug: Bug) -> int:
        """Count the repeats in which a script does not have the failure."""
        trials = self._trials
        return sum(trials.all_of(lambda options: not trials.is_same(trials.run(bug, options)), _REPEATS))
