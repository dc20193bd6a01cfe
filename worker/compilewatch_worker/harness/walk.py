"""Finds the values that a call can read or write, each by a path that is the same in every pass."""

from __future__ import annotations

import collections
import contextlib
import dis
import enum
import functools
import os
import sys
import types
from typing import Any, Iterator

import torch

SCALARS = (type(None), bool, int, float, complex, str, bytes, torch.dtype, torch.device)
_OPAQUE = (type, types.ModuleType, types.BuiltinFunctionType, types.CodeType, types.FrameType)
_CALLABLES = (types.FunctionType, types.MethodType, functools.partial)
_NOT_ENTERED = frozenset(("torch", "triton", "helion", "logging", "threading"))
"""The packages whose objects keep only their own books, such as a kernel's cache."""
_MODULE_INTERNALS = frozenset(vars(torch.nn.Module())) - {"training"}
_HOOK_TABLES = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")
_MAX_DEPTH = 24
_LEAST_ADDRESS = 1 << 20


class Walk:
    """Collects everything reachable from some roots."""

    limit = 20_000

    def __init__(self, script: str) -> None:
        self.found: dict[str, Any] = {}
        self._script = script
        self._own_files = script.rpartition(os.sep)[0] + os.sep if os.sep in script else script
        self._entered: set[int] = set()

    def add(self, path: str, value: Any, depth: int = 0) -> None:
        if depth > _MAX_DEPTH or len(self.found) >= self.limit:
            return
        self.found[path] = value
        if self._is_leaf(value) or id(value) in self._entered:
            return
        # A container that appears twice is walked twice, unless it holds itself.
        self._entered.add(id(value))
        with contextlib.suppress(Exception):
            for suffix, child in self._children(value):
                self.add(path + suffix, child, depth + 1)
                if len(self.found) >= self.limit:
                    break
        self._entered.discard(id(value))

    def add_surroundings(self, function: Any, with_constants: bool = False) -> None:
        """Add what `function`, and the functions found so far, reach by their object, closure and globals."""
        queue, seen = collections.deque([("self", function), *self._code_in("self", 0)]), set()
        while queue:
            name, value = queue.popleft()
            if id(value) in seen:
                continue
            seen.add(id(value))
            if isinstance(value, types.MethodType):
                queue.extend([(name, value.__self__), (name, value.__func__)])
            elif isinstance(value, functools.partial):
                queue.extend([(name, value.func), (f"{name}.bound", (value.args, value.keywords))])
            elif isinstance(value, types.FunctionType):
                queue.extend(self._named_by(value))
                self.found.update(self._assigned_by(value))
            elif not self._is_leaf(value):
                known = len(self.found)
                self.add(name + "'" * sum(path.rstrip("'") == name for path in self.found), value)
                queue.extend(self._code_in(name, known))
            elif with_constants:
                self.found[name] = value

    def _code_in(self, name: str, start: int) -> Iterator[tuple[str, Any]]:
        for value in list(self.found.values())[start:]:
            kind = type(value)
            if issubclass(kind, torch.nn.Module):
                yield name, kind.forward
            if self._is_own_class(kind):
                yield from (
                    (name, each) for each in vars(kind).values() if isinstance(each, types.FunctionType)
                )
            elif issubclass(kind, _CALLABLES):
                yield name, value
            elif kind.__module__ == "functools" and hasattr(value, "__wrapped__"):
                yield name, value.__wrapped__

    def _is_leaf(self, value: Any) -> bool:
        return issubclass(type(value), SCALARS + _OPAQUE)

    def _is_own(self, function: Any) -> bool:
        """Say whether the script, or one of its helper modules, defines a function."""
        return bool(function.__code__.co_filename.startswith(self._own_files))

    def _is_own_class(self, kind: type) -> bool:
        """Say whether the script defines a class. A file of tests is imported under its own name."""
        home = kind.__module__
        return home in ("__main__", "__mp_main__") or self._script == _file_of(home)

    def _named_by(self, function: Any) -> Iterator[tuple[str, Any]]:
        # Real compilation unwraps a compiled function, so both passes look through one.
        function = vars(function).get("_observed_function", function)
        if not isinstance(function, types.FunctionType):
            yield "self", function
            return
        is_own = self._is_own(function)
        for name, value in _closure(function):
            if is_own or issubclass(type(value), (torch.nn.Module, *_CALLABLES)):
                yield name if is_own else "self", value
        codes = [function.__code__] if is_own else []
        for nested in codes:
            codes.extend(const for const in nested.co_consts if isinstance(const, types.CodeType))
            scope = function.__globals__
            yield from ((name, scope[name]) for name in nested.co_names if name in scope)

    def _assigned_by(self, function: Any) -> Iterator[tuple[str, Any]]:
        """Yield the scalars among the globals that one of the script's functions assigns to."""
        for step in dis.get_instructions(function) if self._is_own(function) else ():
            if step.opname == "STORE_GLOBAL":
                value = function.__globals__.get(step.argval)
                if issubclass(type(value), SCALARS):
                    yield step.argval, value

    def _children(self, value: Any) -> Iterator[tuple[str, Any]]:
        kind = type(value)
        if issubclass(kind, torch.Tensor):
            if value.is_leaf and value.grad is not None:
                yield ".grad", value.grad
            tangent = torch.autograd.forward_ad.unpack_dual(value).tangent
            if tangent is not None:
                yield ".tangent", tangent
        elif issubclass(kind, dict):
            for index, (key, child) in enumerate(list(dict.items(value))):
                is_stable = isinstance(key, str) or (isinstance(key, int) and abs(key) < _LEAST_ADDRESS)
                yield f"[{key!r}]" if is_stable else f"[#{index}]", child
        elif issubclass(kind, (list, tuple, collections.deque)):
            yield from ((f"[{index}]", child) for index, child in enumerate(value))
        elif issubclass(kind, torch.nn.Module):
            attributes = vars(value)
            for table in ("_parameters", "_buffers", "_modules"):
                yield from ((f".{name}", child) for name, child in list(attributes[table].items()))
            if "_orig_mod" not in attributes["_modules"]:
                yield from _attributes(value, _MODULE_INTERNALS)
        elif not issubclass(kind, (types.FunctionType, enum.Enum)) and (
            kind.__module__.split(".")[0] not in _NOT_ENTERED
            or kind.__module__.startswith(("torch.optim", "torch.distributions"))
        ):
            yield from _attributes(value, frozenset())


class PythonState(Walk):
    """Collects the Python state under one of the script's variables: what hooks and callbacks write to.

    It enters the script's own classes, functions and objects, and no library's. Tensors are only listed.
    """

    limit = 100_000

    def _is_leaf(self, value: Any) -> bool:
        return super()._is_leaf(value) and not (isinstance(value, type) and self._is_own_class(value))

    def _children(self, value: Any) -> Iterator[tuple[str, Any]]:
        kind = type(value)
        if issubclass(kind, type):
            data = ((name, each) for name, each in vars(value).items() if not hasattr(each, "__get__"))
            yield from ((f".{name}", each) for name, each in data if not name.startswith(("__", "_abc")))
        elif kind is types.FunctionType:
            if self._is_own(value):
                yield from ((f".{name}", each) for name, each in _closure(value))
                yield from _attributes(value, frozenset())
        elif issubclass(kind, torch.nn.Module):
            for table in _HOOK_TABLES:
                hooks = vars(value).get(table, {}).values()
                yield from ((f".{table}[{index}]", hook) for index, hook in enumerate(hooks))
            yield from ((f".{name}", child) for name, child in vars(value)["_modules"].items())
            if "_orig_mod" not in vars(value)["_modules"]:
                yield from _attributes(value, _MODULE_INTERNALS)
        elif not issubclass(kind, torch.Tensor) and (
            issubclass(kind, (dict, list, tuple, collections.deque, types.SimpleNamespace))
            or self._is_own_class(kind)
        ):
            yield from super()._children(value)


def _file_of(module: Any) -> str | None:
    found = sys.modules.get(module) if isinstance(module, str) else None
    return vars(found).get("__file__") if type(found) is types.ModuleType else None


def _closure(function: Any) -> Iterator[tuple[str, Any]]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        with contextlib.suppress(ValueError):  # An empty cell.
            yield name, cell.cell_contents


def _attributes(value: Any, ignored: frozenset[str]) -> Iterator[tuple[str, Any]]:
    names = [*getattr(value, "__dict__", ()), *getattr(type(value), "__slots__", ())]
    for name in names:
        if name not in ignored and "dynamo" not in name and not name.startswith("__"):
            with contextlib.suppress(AttributeError):
                yield f".{name}", object.__getattribute__(value, name)
