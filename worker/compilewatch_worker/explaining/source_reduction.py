"""Reduces a script's Python source, for a failure that its torch calls alone do not show."""

import ast
from collections.abc import Callable, Iterable

from pyflakes.checker import Checker
from pyflakes.messages import UndefinedName

from compilewatch_common.bugs import Bug
from compilewatch_common.syntax import dotted, parse_python
from compilewatch_worker.explaining import shrinking
from compilewatch_worker.explaining.cuts import IMPORT, Cut, context_cuts, operand_cuts, written
from compilewatch_worker.explaining.editing import with_code
from compilewatch_worker.explaining.trials import INSPECTED, PLAIN, Trials
from compilewatch_worker.oracle.source import lines_of

_DEFINITION = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


class SourceReduction:
    """Tells `on_smaller` of each smaller script that has the failure, and checks for it as `whole` does.

    With `is_claim`, the failure is a bug only under the script's own circumstances. A recompile, say, is
    right once `torch.no_grad()` is gone. So what the script does between its calls then stays, and the
    compiler must be given, and must say, just what it did before.
    """

    def __init__(self, whole: Bug, is_claim: bool, trials: Trials, on_smaller: Callable[[Bug], None]) -> None:
        self._whole, self._is_claim, self._trials, self._on_smaller = whole, is_claim, trials, on_smaller
        self._options = INSPECTED if is_claim else PLAIN
        self._first = trials.run(whole, self._options)
        self._undefined = _undefined(whole.code)
        self._nodes = list(ast.walk(parse_python(whole.code)))
        self._statements = {n: node for n, node in enumerate(self._nodes) if isinstance(node, ast.stmt)}
        self._fixed = self._fixed_nodes()
        self._cuts: list[Cut] = []
        self._code = written(whole.code, [])

    def run(self) -> None:
        self._drop_statements()
        done = len(self._cuts)
        every = [*(() if self._is_claim else context_cuts(self._nodes)), *operand_cuts(self._nodes)]
        waiting = [cut for cut in every if self._nodes[cut.node] not in self._fixed]
        while (cut := self._trials.first(lambda each: self._holds([each]), waiting)) is not None:
            self._apply([cut])
            waiting = [each for each in waiting[waiting.index(cut) :] if each.node != cut.node]
        if len(self._cuts) > done:
            self._drop_statements()

    def _drop_statements(self) -> None:
        """Drop what can go, last first, since a definition cannot go before its uses."""
        free = {n: node for n, node in self._statements.items() if node not in self._fixed}
        left = free.keys() - {cut.node for cut in self._cuts}

        def first(choices: Iterable[list[int]]) -> list[int] | None:
            found = self._trials.first(lambda kept: self._holds(list(map(Cut, left - set(kept)))), choices)
            if found is not None:
                self._apply(list(map(Cut, left - set(found))))
                left.intersection_update(found)
            return found

        numbers = sorted(left, key=lambda n: (-lines_of(free[n]).stop, free[n].lineno))
        if len(shrinking.thin_out(numbers, first)) == 1:
            first([[]])

    def _fixed_nodes(self) -> set[ast.AST]:
        """Find what no cut may touch: imports, seeding, the check, and a claim's circumstances."""
        statements = self._statements.values()
        line, failure = self._first.exit and self._first.exit.line, self._first.judgement.failure
        is_check = failure and failure.kind not in ("error", "crash")
        around = [node for node in statements if is_check and line in lines_of(node)]
        seeds = [node for node in statements if _called(node).endswith("seed")]
        fixed = {*around, *(each for node in (*around[-1:], *seeds) for each in ast.walk(node))}
        if self._is_claim:
            defined = {
                each for node in statements if isinstance(node, _DEFINITION) for each in ast.walk(node)
            }
            fixed |= {node for node in self._nodes if node not in defined and not _is_idle(node)}
        return fixed | {node for node in statements if isinstance(node, IMPORT)}

    def _holds(self, cuts: list[Cut]) -> bool:
        code = written(self._whole.code, self._cuts + cuts)
        if code == self._code:
            return True
        # Most candidates are nonsense, which is far cheaper to see than to run.
        bug = with_code(self._whole, code)
        if bug is None or not _undefined(code) <= self._undefined:
            return False
        if not self._trials.passes_uncompiled(bug):
            return False
        trial, want = self._trials.run(bug, self._options), self._first
        ends_alike = want.exit is None or (trial.exit is not None and trial.exit.cause == want.exit.cause)
        is_alike = not self._is_claim or trial.circumstances == want.circumstances
        return self._trials.is_same(trial) and ends_alike and is_alike

    def _apply(self, cuts: list[Cut]) -> None:
        self._cuts += cuts
        code = written(self._whole.code, self._cuts)
        if code != self._code and (bug := with_code(self._whole, code)):
            self._code = code
            self._on_smaller(bug)


def _called(node: ast.AST) -> str:
    """Name the function of a statement that is only a call."""
    return dotted(node.value.func) if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call) else ""


def _is_idle(node: ast.AST) -> bool:
    """Say whether a statement only prints, or only gives something a name."""
    names = isinstance(node, ast.Assign) and all(isinstance(each, ast.Name) for each in node.targets)
    return names or _called(node) == "print"


def _undefined(code: str) -> set[object]:
    messages = Checker(parse_python(code)).messages
    return {each.message_args for each in messages if isinstance(each, UndefinedName)}
