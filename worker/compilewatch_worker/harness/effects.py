"""Finds what a call changes among the script's variables, as its hooks and callbacks do."""

from __future__ import annotations

import inspect
from typing import Any, Iterable

from .recording import script_frames
from .walk import SCALARS, PythonState


class Nothing:
    """Stands for a path that leads to no value."""


class Effects:
    """Reads the script's state when it is made, and again when asked what has changed."""

    def __init__(self, script: str) -> None:
        self._script = script
        self.too_large: set[str] = set()
        """The variables that hold too many values to be followed."""
        self.values_read = 0
        self._before = self._read()
        self._marks = {path: _mark(value) for path, value in self._before.items()}

    def changes(self, also: Iterable[str]) -> dict[str, tuple[Any, Any]]:
        """Return the old and new value of each path that changed, and of those in `also`."""
        after = self._read()
        paths = [*after, *(path for path in self._before if path not in after)]
        changed = [p for p in paths if p not in after or _mark(after[p]) != self._marks.get(p)]
        old = {path: frozenset(self._marks[path][1]) for path in changed if _is_set(self._before.get(path))}
        return {
            path: (old.get(path, self._before.get(path, Nothing())), after.get(path, Nothing()))
            for path in (*changed, *also)
            if path.split(".")[0].split("[")[0] not in self.too_large
        }

    def _read(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for name, value in self._variables().items():
            if not name.startswith("__"):
                walk = PythonState(self._script)
                walk.add(name, value)
                if len(walk.found) >= walk.limit:
                    self.too_large.add(name)
                found.update(walk.found)
        self.values_read += len(found)
        return found

    def _variables(self) -> dict[str, Any]:
        variables: dict[str, Any] = {}
        for frame in reversed(script_frames(self._script)):
            scope = frame.f_locals
            variables = {**frame.f_globals, **variables, **scope}
            # Before Python 3.13 a function's frame keeps this copy, and so objects that the script drops.
            if frame.f_code.co_flags & inspect.CO_OPTIMIZED and isinstance(scope, dict):
                scope.clear()
        return variables


def _is_set(value: Any) -> bool:
    return issubclass(type(value), set)


def _mark(value: Any) -> tuple[Any, Any]:
    """Return something that differs if the value does. A container's items have marks of their own."""
    if _is_set(value):
        return set, [member for member in value if isinstance(member, SCALARS)]
    return type(value), repr(value) if issubclass(type(value), (float, complex)) else id(value)
