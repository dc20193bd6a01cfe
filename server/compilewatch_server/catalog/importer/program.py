"""What can be told about a piece of Python without running it."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from pyflakes import checker, messages

from compilewatch_common.syntax import parse_python

Function = ast.FunctionDef | ast.AsyncFunctionDef
Definition = Function | ast.ClassDef

_REST_OF_LINE = re.compile(rb"[ \t]*(#.*)?\n")


def bound_name(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def names_read(nodes: Iterable[ast.AST]) -> set[str]:
    everything = (node for root in nodes for node in ast.walk(root))
    return {node.id for node in everything if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}


def names_written(statement: ast.stmt) -> set[str]:
    names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}


class Program:
    """Parsed code, with the names that it sets and reads."""

    def __init__(self, code: str) -> None:
        self.code = code
        self.tree = parse_python(code)

    @cached_property
    def nodes(self) -> list[ast.AST]:
        return list(ast.walk(self.tree))

    @cached_property
    def calls(self) -> list[ast.Call]:
        return [node for node in self.nodes if isinstance(node, ast.Call)]

    @cached_property
    def imports(self) -> list[ast.Import | ast.ImportFrom]:
        return [node for node in self.nodes if isinstance(node, ast.Import | ast.ImportFrom)]

    @cached_property
    def imported(self) -> set[str]:
        return {bound_name(alias) for node in self.imports for alias in node.names}

    @cached_property
    def aliases(self) -> dict[str, str]:
        """The full name that each imported name stands for."""
        return {
            bound_name(alias): f"{node.module}.{alias.name}"
            if isinstance(node, ast.ImportFrom)
            else (alias.name if alias.asname else bound_name(alias))
            for node in self.imports
            for alias in node.names
        }

    @cached_property
    def inner_names(self) -> set[ast.AST]:
        """The nodes that are only the start of a dotted name, as `a.b` is in `a.b.c`."""
        return {node.value for node in self.nodes if isinstance(node, ast.Attribute)}

    @cached_property
    def definitions(self) -> list[Definition]:
        return [node for node in self.tree.body if isinstance(node, Definition)]

    @cached_property
    def read(self) -> set[str]:
        return names_read([self.tree])

    @cached_property
    def bound(self) -> set[str]:
        """The global names that it sets."""
        scope = next(scope for scope in self._flakes.deadScopes if isinstance(scope, checker.ModuleScope))
        return {name for name, binding in scope.items() if not isinstance(binding, checker.Builtin)}

    @cached_property
    def undefined(self) -> set[str]:
        """The names that nothing defines, in the statements that can run."""
        lines = {line for node in self.live for line in range(_first_line(node), (node.end_lineno or 0) + 1)}
        return {name for name, line in self._complaints(messages.UndefinedName) if line in lines}

    @cached_property
    def unbound(self) -> set[str]:
        """The names that nothing defines anywhere, unless perhaps an `import *` does."""
        return {name for name, _ in self._complaints(messages.UndefinedName, messages.ImportStarUsage)}

    @cached_property
    def live(self) -> list[ast.stmt]:
        """The top-level statements, less the functions and classes that nothing leads to."""
        waiting = defaultdict(list)
        for definition in self.definitions:
            waiting[definition.name].append(definition)
        reached = [node for node in self.tree.body if not isinstance(node, Definition)]
        for statement in reached:
            for name in names_read([statement]):
                reached.extend(waiting.pop(name, []))
        return reached

    @cached_property
    def live_nodes(self) -> list[ast.AST]:
        return [node for statement in self.live for node in ast.walk(statement)]

    @cached_property
    def _flakes(self) -> checker.Checker:
        return checker.Checker(parse_python(self.code), withDoctest=False)

    def _complaints(self, *kinds: type[messages.Message]) -> list[tuple[str, int]]:
        found = (message for message in self._flakes.messages if isinstance(message, kinds))
        return [(str(message.message_args[0]), message.lineno) for message in found]

    def edited(self, edits: Iterable[tuple[ast.stmt | ast.expr, str]]) -> "Program":
        """Replace each node's text, keeping all else as written. A line left with no code is removed."""
        source = self.code.encode()
        starts = [0, *(match.end() for match in re.finditer(b"\n", source))]
        pieces, done = [], 0
        for node, text in sorted(edits, key=lambda edit: (edit[0].lineno, edit[0].col_offset)):
            start = starts[node.lineno - 1] + node.col_offset
            end = starts[(node.end_lineno or 1) - 1] + (node.end_col_offset or 0)
            if start < done:
                continue
            if not text and isinstance(node, ast.stmt):
                if node.col_offset == 0 and (rest := _REST_OF_LINE.match(source, end)):
                    end = rest.end()
                else:
                    text = "pass"
            pieces += [source[done:start], text.encode()]
            done = end
        return Program(b"".join([*pieces, source[done:]]).decode()) if pieces else self

    def followed_by(self, lines: Iterable[str]) -> "Program":
        return Program(self.code.rstrip() + "\n\n\n" + "".join(f"{line}\n" for line in lines))


def _first_line(node: ast.stmt) -> int:
    return min([node.lineno, *(item.lineno for item in getattr(node, "decorator_list", []))])
