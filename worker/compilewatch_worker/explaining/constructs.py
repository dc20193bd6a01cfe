"""Finds the piece of the script that Dynamo gets wrong, the part of Dynamo that read it, and the guard."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from compilewatch_common.syntax import unparse
from compilewatch_worker.explaining.editing import Script, span
from compilewatch_worker.explaining.trials import INSPECTED, Reading, Trial, Trials
from compilewatch_worker.explaining.workarounds import Workaround, Workarounds
from compilewatch_worker.oracle.source import lines_of

_MOST_TRIED = 12
"""Of each sort: expressions, places for a graph break, and functions."""
_OPERATION = ast.Call | ast.BinOp | ast.Compare | ast.Subscript | ast.JoinedStr | ast.UnaryOp
_GOES_ON = re.compile(r"Restart|^Observed|Op$|^SkipFrame$")
"""The exceptions with which Dynamo steers itself."""
_BREAKS = ("Unsupported", "SpeculationRestartAnalysis")
_EVERYDAY = re.compile(
    r"/(tensor|torch|constant|lists|builtin|object_protocol|nn_module)\.py:|"
    r":(User(Function|Method)|BaseUserFunction|PythonModule|GetAttr|CallMethod|NestedUserFunction|SkipFunction|UserDefined(Object|Class))Variable\."
)
"""The handlers that nearly every script meets."""


class Construct(NamedTuple):
    """A piece of the original script, with the reading of it if that is known."""

    line: int
    code: str
    reading: Reading | None = None


class Constructs:
    """Searches the parts of the original script that Dynamo has read."""

    def __init__(self, script: Script, trials: Trials, hints: str, hinted_line: int | None) -> None:
        """Try first what is also in `hints`, which is the reduced script, or stands on `hinted_line`."""
        self._script, self._trials, self._hints, self._hinted_line = script, trials, hints, hinted_line
        self._changes = Workarounds(script)

    @cached_property
    def _trial(self) -> Trial:
        return self._trials.run(self._script.bug, INSPECTED)

    def raising(self) -> Construct | None:
        """Find where the exception arose, if that was while Dynamo read the script."""
        raised = [each for each in self._trial.readings if each.raised and not _GOES_ON.search(each.raised)]
        is_refusal = "Unsupported" in self._trial.judgement.detail
        last = [each for each in raised if is_refusal or each.raised != "Unsupported"][-1:]
        return next(
            (self._construct(each) for each in last if not each.instruction.startswith("RETURN")), None
        )

    def breaking(self) -> Construct | None:
        """Find the first graph break."""
        return next((self._construct(each) for each in self._trial.readings if each.raised in _BREAKS), None)

    def failed_guard(self) -> tuple[str | None, Construct | None]:
        """Find the guard that led to the first recompile, and the code that asked for it."""
        if not self._trial.failed_guards:
            return None, None
        text = self._trial.failed_guards[0]
        line = re.search(rf'{re.escape(self._script.bug.script_name)}(?::|", line )(\d+)', text)
        # A guard on an argument names no line, and belongs to the function that was read first.
        lines = [int(line[1])] if line else [each.line for each in self._trial.readings[:1]]
        return f"failed: {guard_in(text)}", next(map(self._statement, lines), None)

    def missing_guard(self, statement: ast.stmt) -> tuple[str | None, Workaround] | None:
        """If compiling anew before a statement mends the script, say what only that has a guard on."""
        reset = self._changes.reset_before(statement)
        if not (reset.bug and (anew := self._trials.run(reset.bug, INSPECTED)).passes):
            return None
        lacking = frozenset().union(*anew.guarded) - frozenset().union(*self._trial.guarded)
        own = sorted((each for each in lacking if "['__" not in each), key=lambda it: (len(it), it))
        return (re.sub(r"\b[LG]\['(\w+)'\]", r"\1", own[0]) if own else None), reset

    @cached_property
    def mending(self) -> tuple[Construct | None, Workaround | None]:
        """The smallest expression that is right if Python evaluates it, and the workaround that this gives.

        It is to blame only if a graph break at the same place does not mend the script by itself.
        """
        groups: dict[str, list[ast.expr]] = defaultdict(list)
        for node in self._read:
            groups[unparse(node)].append(node)
        order = sorted(groups, key=lambda text: (self._is_remote(groups[text][0], text), len(text)))
        text = self._trials.first(
            lambda each: self._changes.outside_the_graph(groups[each]).works(self._trials),
            order[:_MOST_TRIED],
        )
        if text is None:
            return None, None
        node = min(groups[text], key=span)
        statement = self._script.statement_at(node.lineno)
        if statement and (control := self._changes.break_before(statement)).works(self._trials):
            return None, control
        return Construct(node.lineno, text, self._read[node]), self._changes.outside_the_graph(groups[text])

    def only_unusual(self, reduced: Trial) -> Construct | None:
        """Find the construct whose handler is the only unusual one that the reduced script still needs."""
        unusual = [
            e for e in reduced.readings if e.function and not _EVERYDAY.search(f"{e.file}:{e.function}")
        ]
        if len({str(each.function).partition(".")[0] for each in unusual}) != 1:
            return None
        same = (each for each in reversed(self._trial.readings) if each.function == unusual[-1].function)
        return next(map(self._construct, same), None)

    def workarounds(self) -> Iterator[Workaround]:
        """Yield a graph break at each place, and then each function left out, the smallest first."""
        lines = {each.line for each in self._trial.readings}
        statements = [each for each in dict.fromkeys(map(self._script.statement_at, sorted(lines))) if each]
        statements.sort(key=lambda node: self._is_remote(node, unparse(node)))
        yield from map(self._changes.break_before, statements[:_MOST_TRIED])
        functions = [
            node
            for node in self._script.nodes
            if isinstance(node, ast.FunctionDef) and not lines.isdisjoint(lines_of(node)[1:])
        ]
        functions.sort(key=lambda node: (self._hinted_line not in lines_of(node), len(lines_of(node))))
        yield from map(self._changes.disabled, functions[:_MOST_TRIED])

    @cached_property
    def _read(self) -> dict[ast.expr, Reading]:
        """The operations that Dynamo has read, each with the last instruction that it is made of."""
        found: dict[ast.expr, Reading] = {}
        # Dynamo gives up on a whole function if a context manager comes from outside its graph.
        managers = {node.context_expr for node in self._script.nodes if isinstance(node, ast.withitem)}
        for reading in self._trial.readings:
            node = self._script.expressions.get(reading.span) if reading.span else None
            is_fixed = node in managers or isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)
            if isinstance(node, _OPERATION) and not is_fixed and "_dynamo" not in unparse(node):
                found[node] = reading
        return found

    def _is_remote(self, node: ast.expr | ast.stmt, text: str) -> bool:
        return text not in self._hints and node.lineno != self._hinted_line

    def _construct(self, reading: Reading) -> Construct | None:
        if reading.span and (node := self._script.expressions.get(reading.span)):
            return Construct(node.lineno, unparse(node), reading)
        found = self._statement(reading.line)
        return found and found._replace(reading=reading)

    def _statement(self, line: int) -> Construct | None:
        node = self._script.statement_at(line)
        return Construct(line, unparse(node).partition("\n")[0]) if node else None


def guard_in(report: str) -> str:
    """Take the condition from Dynamo's report of a failed guard."""
    return re.sub(r"^\d+/\d+: ", "", report.partition("\n")[0]).partition("  # ")[0].strip()
