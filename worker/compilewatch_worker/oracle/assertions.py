"""Reads a script's own assertions: which expect an exception, and which plainly speak of compiling.

Eager passes over both from the start. Any other check about compiling is found by running into it.
"""

import ast
import re
from collections.abc import Iterator
from functools import cached_property, lru_cache

from compilewatch_common.syntax import dotted, parse_python, unparse
from compilewatch_worker.oracle.source import lines_of

_ABOUT_COMPILING = re.compile(
    r"CompileCounter|\w+RecordGraphs|\b(frame_count|op_count|counters|run_and_get_\w+|get_(triton_)?code|"
    r"explain|FileCheck|ZipFile|_debug_get_cache_entry_list|graph_break_reasons|guard_failures|compile_times|"
    r"get_compilation_metrics|catch_warnings|assertWarns\w*|assert(No)?Logs|warns|logs_to_string)\b|"
    r"\bmetrics\.\w*(kernel|num_|_count)|\.(graph|graph_module|graph_signature|range_constraints)\b"
)
CAPTURES_WARNINGS = re.compile(r"[wW]arns|Logs\(|catch_warnings")
_COMPILES = re.compile(r"(^|\.)(compile|optimize|export)$")
_EXPECTS_EXCEPTION = re.compile(r"(^|\.)(assertRaises\w*|assertExpectedRaises\w*|raises)$")
_SAME = re.compile(r"(^|\.)(equal|allclose|isclose|array_equal|same)$")
_STOPS = re.compile(r"(^|\.)(exit|_exit|fail)$")

_SIMPLE = ast.Assert | ast.Expr | ast.Assign | ast.AugAssign | ast.AnnAssign
_FUNCTION = ast.FunctionDef | ast.AsyncFunctionDef


class Assertions:
    def __init__(self, code: str) -> None:
        self._tree = parse_python(code)
        self._nodes = list(ast.walk(self._tree))
        self._statements = [node for node in self._nodes if isinstance(node, ast.stmt)]

    @cached_property
    def expecting(self) -> list[range]:
        """The lines of each statement that expects an exception."""
        return [lines_of(node) for node in self._statements if _expects_exception(node)]

    @cached_property
    def about_compiling(self) -> list[range]:
        """The lines of each statement that names a fact about compiling, such as a compile counter."""
        return [lines_of(node) for node in self._statements if _is_about_compiling(node)]

    @property
    def muted(self) -> list[int]:
        """The first line of each statement whose failure eager passes over."""
        return sorted({block.start for block in (*self.expecting, *self.about_compiling)})

    def statements_from(self, lines: list[int]) -> list[int]:
        """List the first lines of the statements that a script has yet to end, once it stands at these lines.

        Those whose exception the script itself would catch are left out.
        """
        found: set[int] = set()
        for line in lines:
            functions = (
                node for node in self._statements if isinstance(node, _FUNCTION) and line in lines_of(node)
            )
            scope = max(functions, key=lambda node: node.lineno, default=self._tree)
            found.update(node.lineno for node in _uncaught(scope) if lines_of(node).stop > line)
        return sorted(found)

    def catcher(self, lines: list[int]) -> range:
        """Return the lines of the nearest statement that may catch what is raised with these on the stack."""
        blocks = sorted((lines_of(node) for node in self._statements if _catches(node)), key=len)
        return next((block for line in lines for block in blocks if line in block), range(0))

    def claims_a_difference(self, line: int) -> bool:
        """Say whether the check at `line` holds only if two things differ, as `assert a != b` does."""
        for node in self._nodes:
            if isinstance(node, ast.Assert) and line in lines_of(node):
                return _sameness(node.test) is False
            if isinstance(node, ast.If):
                for branch, stops_if_same in ((node.body, True), (node.orelse, False)):
                    if any(_stops(each) and line in lines_of(each) for each in branch):
                        return _sameness(node.test) is stops_if_same
        return False


@lru_cache(maxsize=16)
def assertions_in(code: str) -> Assertions:
    """Read a script once, although each pass and each of its tests asks."""
    return Assertions(code)


def _uncaught(parent: ast.AST) -> Iterator[ast.stmt]:
    """Yield a function's own statements, except those inside a `try` or a block that expects an exception."""
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, ast.stmt):
            yield node
            if not (_catches(node) or isinstance(node, _FUNCTION | ast.ClassDef)):
                yield from _uncaught(node)


def _catches(node: ast.stmt) -> bool:
    return bool(isinstance(node, ast.Try) and node.handlers) or _expects_exception(node)


def _is_about_compiling(node: ast.stmt) -> bool:
    if isinstance(node, ast.If):
        return any(map(_stops, node.body)) and not node.orelse and _names_a_fact(node.test)
    if isinstance(node, ast.With):
        heads = (unparse(item.context_expr) for item in node.items)
        return any(CAPTURES_WARNINGS.search(head) and "catch_warnings" not in head for head in heads)
    return isinstance(node, _SIMPLE) and _names_a_fact(getattr(node, "value", None) or node)


def _names_a_fact(node: ast.AST) -> bool:
    """Say whether code names a fact about compiling. Compiling with a counting backend does not."""
    waiting = [node]
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.Name | ast.Attribute) and _ABOUT_COMPILING.search(dotted(node)):
            return True
        if not (isinstance(node, ast.Call) and _COMPILES.search(dotted(node.func))):
            waiting += ast.iter_child_nodes(node)
    return False


def block_at(blocks: list[range], lines: list[int]) -> range | None:
    """Return the first block that holds one of these lines."""
    return next((block for block in blocks if any(line in block for line in lines)), None)


def _expects_exception(node: ast.stmt) -> bool:
    if isinstance(node, ast.With):
        calls = [item.context_expr for item in node.items]
    else:
        calls = [node.value] if isinstance(node, ast.Expr | ast.Assign) else []
    return any(isinstance(call, ast.Call) and _EXPECTS_EXCEPTION.search(dotted(call.func)) for call in calls)


def _stops(node: ast.stmt) -> bool:
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        return bool(_STOPS.search(dotted(node.value.func)))
    return isinstance(node, ast.Raise)


def _sameness(test: ast.expr) -> bool | None:
    """Return True for a test that two things are the same, False for its opposite, and else None."""
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        inner = _sameness(test.operand)
        return None if inner is None else not inner
    if isinstance(test, ast.Call) and _SAME.search(dotted(test.func)):
        return True
    if isinstance(test, ast.Compare) and not isinstance(test.comparators[0], ast.Constant):
        return {ast.Eq: True, ast.NotEq: False}.get(type(test.ops[0]))
    return None
