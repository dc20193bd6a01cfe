"""What has been found out about a failure so far."""

import re
from typing import Any

from compilewatch_common.bugs import SCRIPT_NAME, Bug
from compilewatch_common.explanations import CallSite, Culprit, Explanation
from compilewatch_common.operators import operator_name, operator_names, operators_in
from compilewatch_worker.explaining.repro import Repro
from compilewatch_worker.explaining.trials import Follower, Trial


class Findings:
    """Keeps the best explanation, and tells the follower each time that it improves."""

    def __init__(self, original: Bug, first: Trial, follower: Follower) -> None:
        assert first.judgement.failure
        self.original, self.first, self.failure = original, first, first.judgement.failure
        self.repro = Repro(original)
        self.line: int | None = None
        """The line of the original's code that `best.source` names."""
        self.best = Explanation(verdict="fail", reason=first.judgement.reason, **self.failure._asdict())
        self._follower = follower
        self.keep(self.repro, first)

    def update(self, **changes: Any) -> None:
        self.best = Explanation(**dict(self.best) | changes)
        self._follower.found(self.best)

    def note(self, text: str) -> None:
        self.update(notes=[*self.best.notes, text])

    def blame(self, **parts: str | None) -> None:
        self.update(culprit=Culprit(**dict(self.best.culprit) | parts))

    def keep(self, repro: Repro, trial: Trial, checks_itself: bool = False) -> None:
        """Make `repro`, which failed in `trial`, the one to hand over."""
        self.repro = repro
        operators = repro.program.operators if repro.program else trial.operators
        self.update(
            repro=repro.bug.text,
            files=repro.bug.files,
            reduced=repro.is_reduced,
            checks_itself=checks_itself,
            operators=operators or sorted(operators_in(repro.bug.code)),
            dtypes=trial.dtypes,
            graph=trial.graph,
            code=trial.code,
            elements=trial.judgement.elements,
            source=self.guilty_step() or self._place_of_failure(),
        )

    def guilty_step(self) -> CallSite | None:
        """Find the reduced program's step that the culprit is named after, or else its last."""
        steps = [step for step in self.repro.program.steps if step.line] if self.repro.program else []
        if not steps:
            return None
        named = operator_names((self.best.culprit.name or "").split(", "))
        step = next((each for each in reversed(steps) if operator_name(each.operator) in named), steps[-1])
        return self.place(step.line or 1, file=step.file, module=step.module)

    def place(
        self, line: int, code: str | None = None, file: str | None = None, module: str | None = None
    ) -> CallSite:
        """Describe a line as the user knows it. Without `file`, it is one of the original's code."""
        original, file = self.original, file or self.original.script_name
        if file == original.script_name:
            self.line, code = line, code or original.line_of_code(line)
        if file == SCRIPT_NAME:
            file, line = f"{original.id}.py", original.line_in_script(line)
        return CallSite(file=file, line=line, module=module, code=code)

    def _place_of_failure(self) -> CallSite | None:
        """Find the script's innermost line in the traceback, or else the line of the failing call."""
        judgement = self.first.judgement
        lines = re.findall(rf'File "{re.escape(self.original.script_name)}", line (\d+)', judgement.detail)
        lines = lines or re.findall(r"at line (\d+)", judgement.call or "")
        return self.place(int(lines[-1])) if lines else None
