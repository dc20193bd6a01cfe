"""Records what a script's weak references answer when it calls them.

An object that only a cycle keeps alive is gone by the script's end, so it must be seen when the script looks.
Dynamo must not meet the recording. So the eager pass finds the lines that are never run inside a compiled
call, and the compiled pass watches only those.
"""

from __future__ import annotations

import ast
import builtins
import weakref
from typing import Any

from . import lanes

_HANDLER = "__compilewatch_look__"
_MOST_LOOKS = 1000


class Lifetimes:
    """Watches the calls of variables that are assigned a `weakref.ref`, on the given lines or on all."""

    def __init__(self, lines: list[int] | None) -> None:
        self._lines = lines
        self._looks: list[dict[str, Any]] = []
        self._compiled_lines: set[int] = set()
        setattr(builtins, _HANDLER, self._look)

    @property
    def looks(self) -> list[dict[str, Any]]:
        return [look for look in self._looks if look["line"] not in self._compiled_lines]

    def watching(self, source: str, path: str) -> str | ast.Module:
        """Return the script with each `name()` rewritten, so that the reference is recorded first."""
        if self._lines == [] or "weakref" not in source:
            return source
        tree = ast.parse(source, path)
        names = {
            target.id
            for node in ast.walk(tree)
            if isinstance(node, ast.Assign) and _makes_reference(node.value)
            for target in node.targets
            if isinstance(target, ast.Name)
        }
        for call in list(ast.walk(tree)):
            if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name) and call.func.id in names):
                continue
            if self._lines is None or call.lineno in self._lines:
                name = call.func.id
                wrapped = ast.parse(f"{_HANDLER}({name}, {name!r}, {call.lineno})", mode="eval").body
                for node in ast.walk(wrapped):
                    ast.copy_location(node, call.func)
                call.func = wrapped
        return tree

    def _look(self, reference: Any, name: str, line: int) -> Any:
        if lanes.current.lane.depth:
            self._compiled_lines.add(line)
        elif type(reference) is weakref.ref and len(self._looks) < _MOST_LOOKS:
            self._looks.append({"name": name, "line": line, "is_alive": reference() is not None})
        return reference


def _makes_reference(value: ast.expr) -> bool:
    function = value.func if isinstance(value, ast.Call) else None
    return "ref" in (getattr(function, "attr", None), getattr(function, "id", None))
