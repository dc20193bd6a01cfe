"""Writes down one eager call as a list of torch calls, each with the values that it read.

Any part of that list is a program of its own, which is what lets a failure be reduced.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import math
import os
import re
import sys
from pathlib import Path
from typing import Any, Iterator

import numpy
import torch
from torch.overrides import TorchFunctionMode

from . import snapshot, thread_state
from .recording import Recorder

CONFIGS = ("torch._dynamo.config", "torch._inductor.config", "torch._functorch.config")
_MAX_STEPS = 20_000
_MOST_VALUES, _MOST_WEIGHTS = 1 << 22, 1 << 18
"""A larger tensor is only sampled, and is then replaced by random numbers of the same spread."""
_HARNESS = str(Path(__file__).parent) + os.sep
_NAMESPACES = "nn.functional linalg special fft _C._nn".split()
_WITHOUT_RESULT = frozenset(("__setitem__", "backward"))


class Settings:
    """Knows which of the compiler's settings the script has changed."""

    def __init__(self, script: str) -> None:
        self._words = set(re.findall(r"\w+", Path(script).read_text("utf-8")))
        self._defaults: dict[tuple[str, str], Any] = {}

    def note_defaults(self, name: str, _: Any) -> None:
        for key in getattr(sys.modules[name], "_config", ()):
            if key.rpartition(".")[2] in self._words:
                self._defaults[name, key] = _setting(name, key)

    def changed(self) -> list[str]:
        """Spell each change as a statement, that of the default device included."""
        values = {path: _setting(*path) for path in self._defaults}
        device = torch.empty(0).device.type
        return [f'torch.set_default_device("{device}")'] * (device != "cpu") + [
            f"{name}.{key} = {value!r}"
            for (name, key), value in values.items()
            if value != self._defaults[name, key] and isinstance(value, (int, float, str, type(None)))
        ]


class Tape(TorchFunctionMode):  # type: ignore[misc]
    """Records a `step` event for each torch call. Tensors are numbered, and `$N` stands for one in code."""

    def __init__(self, recorder: Recorder, script: str) -> None:
        super().__init__()
        self._recorder = recorder
        self._folder = script.rpartition(os.sep)[0] + os.sep
        self._tensors: list[Any] = []
        self._numbers: dict[int, int] = {}
        self._paths: dict[int, str] = {}
        self._steps = 0

    def numbers_in(self, value: Any) -> list[int]:
        return [self._numbers[id(each)] for each in _tensors(value) if id(each) in self._numbers]

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if self._steps >= _MAX_STEPS or sys._getframe(1).f_code.co_filename.startswith(_HARNESS):
            return function(*args, **kwargs)
        read = list(_tensors((args, kwargs)))
        name = getattr(function, "__name__", "")
        if name == "__get__":
            name = function.__self__.__name__
        with snapshot.unseen():
            values = {self._number(each): self._describe(each) for each in read}
            versions = [_version(each) for each in read]
        step = {
            "operator": name,
            "callee": _callee(function, name),
            "arguments": [self._spell(each) for each in args],
            "keywords": {key: self._spell(each) for key, each in _without_defaults(function, kwargs)},
            "reads": values,
            "grad": torch.is_grad_enabled(),
            "autocast": thread_state.autocast_statement(),
            **self._place(),
        }
        try:
            result = function(*args, **kwargs)
        except Exception:
            self._emit(step, makes=[self._number(torch.empty(0))], unpacks=False, writes=[])
            raise
        with snapshot.unseen():
            written = [each for each, old in zip(read, versions) if _version(each) != old]
        writes = [self._number(each) for each in written]
        unpacks = isinstance(result, (tuple, list))
        makes = [
            self._number(each, is_new=True)
            if snapshot.is_tensor(each) and not any(each is other for other in written)
            else None
            for each in (result if unpacks else [result])
        ]
        if writes or name in _WITHOUT_RESULT or any(number is not None for number in makes):
            self._emit(step, makes=makes, unpacks=unpacks, writes=writes)
        return result

    def _emit(self, step: dict[str, Any], **more: Any) -> None:
        self._steps += 1
        self._recorder.emit("step", **step, **more)

    def _number(self, tensor: Any, is_new: bool = False) -> int:
        """Return a tensor's number. A result gets a new one even if the call returned its own argument."""
        if is_new or id(tensor) not in self._numbers:
            self._numbers[id(tensor)] = len(self._tensors)
            self._tensors.append(tensor)
        return self._numbers[id(tensor)]

    def _describe(self, tensor: Any) -> dict[str, Any]:
        most = _MOST_WEIGHTS if isinstance(tensor, torch.nn.Parameter) else _MOST_VALUES
        return snapshot.describe(tensor, self._recorder, most)

    def _spell(self, value: Any) -> str:
        """Write an argument as Python. What has no spelling gives a name that is not defined."""
        if snapshot.is_tensor(value):
            return f"${self._number(value)}"
        if isinstance(value, (list, tuple)):
            items = ", ".join(map(self._spell, value))
            return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
        if isinstance(value, slice):
            return f"slice({', '.join(map(self._spell, (value.start, value.stop, value.step)))})"
        if isinstance(value, numpy.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return f"float('{value}')"
        if isinstance(value, torch.device):
            return repr(value.type)
        for kind in (bool, int, float, complex, str):
            if isinstance(value, kind):
                return kind.__repr__(value)  # A subclass, such as an IntEnum, has a repr of its own.
        kinds = (type(None), torch.dtype, torch.layout, torch.memory_format)
        return "..." if value is Ellipsis else repr(value) if isinstance(value, kinds) else "unknown"

    def _place(self) -> dict[str, Any]:
        """Find the script's innermost line on the stack, and the path of the innermost module."""
        place: dict[str, Any] = {}
        modules = []
        frame: Any = sys._getframe(2)
        while frame is not None:
            code = frame.f_code
            if not place and code.co_filename.startswith(self._folder):
                place = {"file": code.co_filename[len(self._folder) :], "line": frame.f_lineno}
            if code.co_name == "forward" and isinstance(frame.f_locals.get("self"), torch.nn.Module):
                modules.append(frame.f_locals["self"])
            frame = frame.f_back
        if modules and id(modules[-1]) not in self._paths:
            named = modules[-1].named_modules()
            self._paths.update({id(each): path or type(each).__name__ for path, each in named})
        return {**place, "module": self._paths.get(id(modules[0])) if modules else None}


def _setting(name: str, key: str) -> Any:
    with contextlib.suppress(Exception):
        return functools.reduce(getattr, key.split("."), sys.modules[name])
    return None


def _tensors(value: Any) -> Iterator[Any]:
    if snapshot.is_tensor(value):
        yield value
    elif isinstance(value, (list, tuple, dict)):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _tensors(each)


def _without_defaults(function: Any, kwargs: dict[str, Any]) -> list[tuple[str, Any]]:
    """Leave out the arguments that one of torch's Python functions has only passed on at their defaults."""
    parameters = inspect.signature(function).parameters if inspect.isfunction(function) else {}
    defaults = {name: repr(each.default) for name, each in parameters.items()}
    return [(k, v) for k, v in kwargs.items() if any(True for _ in _tensors(v)) or repr(v) != defaults.get(k)]


def _version(tensor: Any) -> int:
    return 0 if tensor.is_inference() else int(tensor._version)


def _callee(function: Any, name: str) -> str:
    """Spell a function. `.name` is a tensor's method, and `@name` its attribute."""
    if getattr(function, "__name__", "") == "__get__":
        return f"@{name}"
    if isinstance(function, (torch._ops.OpOverload, torch._ops.OpOverloadPacket)):
        return f"torch.ops.{function}"
    if getattr(torch, name, None) is function:
        return f"torch.{name}"
    for path in _NAMESPACES:
        namespace = functools.reduce(getattr, path.split("."), torch)
        for known, each in vars(namespace).items():
            if each is function:
                return f"torch.{path}.{known}"
    if hasattr(torch.nn.functional, name) and not hasattr(torch.Tensor, name):
        return f"torch.nn.functional.{name}"
    return f".{name}" if hasattr(torch.Tensor, name) else "unknown"
