"""Explains one failure, step by step, keeping the best result so far."""

import contextlib
import re
import time
from collections.abc import Iterator
from typing import Any

from compilewatch_common.bugs import BROAD_KINDS, MAX_FILES_BYTES, SCRIPT_NAME, Bug, Metadata
from compilewatch_common.explanations import CallSite, Culprit, Explanation
from compilewatch_common.operators import operator_name, operator_names, operators_in
from compilewatch_common.signatures import Failure
from compilewatch_worker.explaining import blame, framing
from compilewatch_worker.explaining.program import Program
from compilewatch_worker.explaining.source_reduction import reduce_source
from compilewatch_worker.explaining.tape_reduction import TapeReduction
from compilewatch_worker.explaining.trials import INSPECTED, Follower, Lab, OutOfTime, Trial, Trials
from compilewatch_worker.oracle.case import Judgement, PassOptions
from compilewatch_worker.oracle.layers import failing_layer

_SHARE_FOR_REDUCING = 0.7
_REPEATS = 3
"""Beyond the trial that found it, the reduced script must fail this many times."""
_SIMPLER_BACKEND = {"inductor": "aot_eager", "aotautograd": "eager"}
_TITLES = {
    "wrong": "Wrong {} from",
    "missing_error": "No {} from",
    "warning": "A warning from",
    "timeout": "Too much time spent on",
}
_ABOUT_A_CLAIM = re.compile(
    r"^(UserError|ConstraintViolationError|GuardOnDataDependentSymNode)|: Guard failed"
)
"""What the script declares of its sizes. With lines gone, that can rightly be broken."""
CARRIED_KEYS = ("devices", "tied_to", "env", "compare_strides", "rtol", "atol", "timeout", "reported_warning")
_NEEDED_BY_SOURCE = ("dependencies", "models", "files")


def explain(lab: Lab, judgement: Judgement, seconds: float, follower: Follower) -> Explanation:
    """Explain the original script's failure, if it has one, in about `seconds` at most."""
    if judgement.failure is None:
        return Explanation(verdict=judgement.verdict, reason=lab.first_trial(judgement).judgement.reason)
    return _Explainer(lab, lab.first_trial(judgement), follower).run(seconds)


class _Explainer:
    def __init__(self, lab: Lab, first: Trial, follower: Follower) -> None:
        assert first.judgement.failure
        self._lab, self._first, self._follower = lab, first, follower
        self._failure, self._original = first.judgement.failure, lab.original
        self._trials = Trials(lab, first.judgement, follower.jobs)
        self._bug = self._original
        self._program: Program | None = None
        self._best = Explanation(verdict="fail", reason=first.judgement.reason, **self._failure._asdict())
        self._keep(self._original, first, source=self._line_of_failure())

    def run(self, seconds: float) -> Explanation:
        started = time.monotonic()
        with self._until(started + seconds * _SHARE_FOR_REDUCING, "before the script was fully reduced"):
            self._find_layer()
            self._reduce()
        with self._until(started + seconds, "before the search for the culprit and a workaround was over"):
            if inspected := self._confirm():
                self._blame(inspected)
        return self._best

    @contextlib.contextmanager
    def _until(self, deadline: float, when: str) -> Iterator[None]:
        self._trials.deadline = deadline
        try:
            yield
        except OutOfTime:
            self._note(f"The time budget ended {when}.")

    def _find_layer(self) -> None:
        layer = failing_layer(self._first.judgement, lambda name: self._with_backend(name).judgement)
        file = blame.file_in(self._failure.signature) if self._failure.kind == "error" else None
        self._update(culprit=Culprit(layer=layer, file=file))
        self._follower.progress(f"It fails in {layer or 'no one layer'}: {self._best.reason}")

    def _with_backend(self, backend: str) -> Trial:
        return self._trials.run(self._original, PassOptions(backend))

    def _reduce(self) -> None:
        judgement, meta = self._first.judgement, self._original.meta
        is_own_claim = not judgement.call and self._failure.kind not in ("error", "crash", "warning")
        if self._failure.kind == "timeout":
            self._note("The script was not reduced: each step would wait for the whole time limit.")
        elif is_own_claim or meta.expects_refusal or _ABOUT_A_CLAIM.search(self._failure.signature):
            self._note("The script was not reduced: its failure is a claim that it makes about itself.")
        elif self._reduce_tape():
            return
        elif meta.test:
            self._note("The test was not reduced: its torch calls alone do not fail.")
        else:
            self._follower.progress("Its torch calls alone do not fail, so its source is reduced")
            meta = self._meta(*_NEEDED_BY_SOURCE)
            reduce_source(self._original, meta, self._first.checks_itself, self._trials, self._keep_source)

    def _reduce_tape(self) -> bool:
        call, way = self._first.judgement.call, self._first.judgement.way
        tape = self._lab.tape(call) if call and way in framing.WAYS else None
        if not (tape and tape.steps and way):
            return False
        frame = framing.Frame.of(
            self._original.code, way, self._failure, self._best.culprit.layer, tape.is_dynamic
        )
        self._follower.progress(f"The failing call makes {len(tape.steps)} torch calls")
        whole = Program(tape, frame, tape.steps, keeps_gradient_strides=self._original.meta.compare_strides)
        shows_failure = TapeReduction(whole, self._meta(), self._trials, self._keep_program).run()
        return shows_failure and self._best.reduced

    def _keep_program(self, program: Program) -> None:
        bug = program.bug(self._meta())
        if sum(map(len, bug.files.values())) * 3 // 4 <= MAX_FILES_BYTES:
            if not self._program or len(program.steps) < len(self._program.steps):
                self._follower.progress(f"Down to {len(program.steps)}: {', '.join(program.operators[:8])}")
            self._program = program
            self._keep(bug, self._trials.run(bug), operators=program.operators, source=self._guilty_line())

    def _keep_source(self, bug: Bug) -> None:
        if bug.code.count("\n") < self._bug.code.count("\n"):
            self._follower.progress(f"Down to {bug.code.count(chr(10))} lines")
        self._keep(bug, self._trials.run(bug))

    def _confirm(self) -> Trial | None:
        """Give the script a title and an assertion, see that it always fails, and return a trial of it."""
        bug = self._bug
        if self._program:
            title = title_for(self._failure, self._program.operators)
            bug = self._program.bug(self._meta().model_copy(update={"title": title}), with_assertion=True)
        self._follower.progress("Checking that it fails every time")
        results = self._trials.all_of(lambda _: self._trials.reproduces(bug, again=True), range(_REPEATS - 1))
        inspected = self._trials.run(bug, INSPECTED)
        if failed := results.count(False) + (not self._trials.is_same(inspected)):
            reason = f"the failure is flaky: it did not show in {failed} of {_REPEATS} further attempts"
            self._best = Explanation(verdict="flaky", reason=reason, **self._failure._asdict())
            return None
        operators = self._program.operators if self._program else self._best.operators
        self._keep(bug, inspected, operators=operators)
        return inspected

    def _blame(self, inspected: Trial) -> None:
        culprit = self._best.culprit
        backend = _SIMPLER_BACKEND.get(culprit.layer or "")
        if backend and self._first.judgement.way == "compile" and self._with_backend(backend).passes:
            self._update(workaround=f'torch.compile(..., backend="{backend}")')
        if culprit.layer != "inductor":
            return
        if not inspected.stages:
            self._note("This build of torch has no bisector, so only the layer is known.")
        self._follower.progress("Looking for the stage that is to blame")
        if suspect := blame.find_suspect(self._bug, inspected, self._trials):
            self._update(culprit=suspect.culprit(culprit))
            self._update(source=self._guilty_line() or self._best.source)
            self._follower.progress(f"The culprit is {self._best.culprit}")
        self._follower.progress("Trying workarounds on the original script")
        if setting := blame.find_workaround(self._original, self._bug, suspect, self._trials):
            self._update(workaround=setting)

    def _meta(self, *also: str) -> Metadata:
        """Return the metadata of a reduced script, which says how it fails."""
        carried = self._original.meta.model_dump(include={*CARRIED_KEYS, *also})
        return reporting(Metadata(**carried), self._failure)

    def _guilty_line(self) -> CallSite | None:
        """Find the reduced program's step that the culprit is named after, or else its last."""
        steps = [step for step in self._program.steps if step.line] if self._program else []
        if not steps:
            return None
        named = operator_names((self._best.culprit.name or "").split(", "))
        step = next((each for each in reversed(steps) if operator_name(each.operator) in named), steps[-1])
        return self._source(step.file or SCRIPT_NAME, step.line or 1, step.module)

    def _line_of_failure(self) -> CallSite | None:
        """Find the script's innermost line in the traceback, or else the line of the failing call."""
        judgement = self._first.judgement
        lines = re.findall(rf'File "{re.escape(self._original.script_name)}", line (\d+)', judgement.detail)
        lines = lines or re.findall(r"at line (\d+)", judgement.call or "")
        return self._source(self._original.script_name, int(lines[-1]), None) if lines else None

    def _source(self, file: str, line: int, module: str | None) -> CallSite:
        if file == SCRIPT_NAME:
            file, line = f"{self._original.id}.py", self._original.line_in_script(line)
        return CallSite(file=file, line=line, module=module)

    def _keep(self, bug: Bug, trial: Trial, **more: Any) -> None:
        """Make `bug`, which failed in `trial`, the best repro."""
        self._bug = bug
        found = {
            "repro": bug.text,
            "files": bug.files,
            "reduced": bug is not self._original,
            "checks_itself": trial.checks_itself,
            "operators": trial.operators or sorted(operators_in(bug.code)),
            "dtypes": trial.dtypes,
            "graph": trial.graph,
            "code": trial.code,
            "elements": trial.judgement.elements,
        }
        self._update(**found | more)

    def _note(self, text: str) -> None:
        self._update(notes=[*self._best.notes, text])

    def _update(self, **changes: Any) -> None:
        self._best = Explanation(**dict(self._best) | changes)
        self._follower.found(self._best)


def reporting(meta: Metadata, failure: Failure) -> Metadata:
    """Add to a script's metadata how it fails."""
    kind, signature = failure
    reported = signature.split()[0] if kind == "wrong" else None if kind in BROAD_KINDS else signature
    return meta.model_copy(update={"reported_kind": kind, "reported_error": reported})


def title_for(failure: Failure, operators: list[str]) -> str:
    what = failure.signature.split()[0].rstrip(":")
    return f"{_TITLES.get(failure.kind, '{} in').format(what)} compiled {', '.join(operators[:6])}"
