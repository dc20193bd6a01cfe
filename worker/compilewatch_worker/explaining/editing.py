"""Changes a few places in a script's text, and leaves the rest as its author wrote it."""

import ast
import textwrap
import warnings
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import accumulate

from compilewatch_common.bugs import Bug, render_bug
from compilewatch_common.syntax import dotted, parse_python
from compilewatch_worker.oracle.source import lines_of

Placed = ast.expr | ast.stmt | ast.keyword
Span = tuple[int, int, int, int]
Change = tuple[Placed, str]
"""A node, and the text that takes its place."""


class Script:
    """A bug's code with its syntax tree."""

    def __init__(self, bug: Bug) -> None:
        self.bug, self.tree = bug, parse_python(bug.code)
        self.nodes = list(ast.walk(self.tree))
        self._bytes = bug.code.encode()
        self._starts = [0, 0, *accumulate(len(line) + 1 for line in self._bytes.split(b"\n"))]

    @cached_property
    def expressions(self) -> dict[Span, ast.expr]:
        """By their places. Those inside an f-string are left out, since they cannot be rewritten."""
        strings = (node for node in self.nodes if isinstance(node, ast.JoinedStr))
        quoted = {each for node in strings for part in node.values for each in ast.walk(part)}
        return {span(node): node for node in self.nodes if isinstance(node, ast.expr) and node not in quoted}

    def statement_at(self, line: int) -> ast.stmt | None:
        """Return the innermost statement that holds a line."""
        found = [node for node in self.nodes if isinstance(node, ast.stmt) and line in lines_of(node)]
        return found[-1] if found else None

    def calls(self, *names: str) -> Iterator[ast.Call]:
        """Yield the calls of functions with one of these names, from whatever module."""
        for node in self.nodes:
            if isinstance(node, ast.Call) and dotted(node.func).rpartition(".")[2] in names:
                yield node

    def text(self, node: Placed) -> str:
        start, end = self._ends(node)
        return self._bytes[start:end].decode()

    def before(self, node: ast.stmt, line: str) -> Change:
        """Make the change that puts a line before a statement."""
        return node, f"{line}\n{self._indent(node)}{self.text(node)}"

    def inside(self, node: ast.stmt, template: str) -> str:
        """Write a block with a statement in place of its `...`, to stand where the statement does."""
        indent = self._indent(node)
        head, _, tail = textwrap.indent(template, indent).lstrip().partition("...")
        return head + self.text(node).replace("\n", "\n    ") + tail

    def with_keyword(self, call: ast.Call, name: str, value: str) -> Change:
        """Make the change that gives a call this argument, in place of any that it has."""
        kept = [self.text(each) for each in call.args] + [
            self.text(k) for k in call.keywords if k.arg != name
        ]
        return call, f"{self.text(call.func)}({', '.join([*kept, f'{name}={value}'])})"

    def changed(self, changes: Iterable[Change]) -> str:
        """Return the code with these changes. One that lies inside another is left out."""
        parts, done = [], 0
        for node, text in sorted(changes, key=lambda each: (self._ends(each[0])[0], -self._ends(each[0])[1])):
            start, end = self._ends(node)
            if start >= done:
                parts += [self._bytes[done:start].decode(), text]
                done = end
        return "".join([*parts, self._bytes[done:].decode()])

    def _ends(self, node: Placed) -> tuple[int, int]:
        line, column, end_line, end_column = span(node)
        return self._starts[line] + column, self._starts[end_line] + end_column

    def _indent(self, node: ast.stmt) -> str:
        head = self._bytes[self._starts[node.lineno] : self._ends(node)[0]].decode()
        return head[: len(head) - len(head.lstrip())]


def span(node: Placed) -> Span:
    return node.lineno, node.col_offset, node.end_lineno or node.lineno, node.end_col_offset or 0


def with_code(bug: Bug, code: str) -> Bug | None:
    """Return a bug with other code, or None if that is no Python."""
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(parse_python(code), "", "exec", dont_inherit=True)
    except (SyntaxError, RecursionError):
        return None
    if bug.test_file:
        return bug.with_code(code)
    return Bug(id=bug.id, script=render_bug(bug.meta, code), meta=bug.meta, files=bug.files)
