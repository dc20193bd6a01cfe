"""Finds the values that a call can read or write, and describes them without disturbing them."""

from __future__ import annotations

import collections
import contextlib
import enum
import functools
import types
from typing import Any, Iterator

import numpy
import torch
from torch.utils._python_dispatch import _disable_current_modes

from .recording import Recorder

MAX_ELEMENTS = 1 << 24
"""A larger tensor is recorded as an evenly spaced sample."""
MAX_STORED_BYTES = 1 << 29
_MAX_DEPTH = 24
_MAX_VALUES = 20_000
_SCALARS = (type(None), bool, int, float, complex, str, bytes, torch.dtype, torch.device)
_OPAQUE = (type, types.ModuleType, types.BuiltinFunctionType, types.CodeType, types.FrameType)
_MODULE_INTERNALS = frozenset(vars(torch.nn.Module())) - {"training"}


@contextlib.contextmanager
def unseen() -> Iterator[None]:
    """Hide the harness's own tensor operations from the script's modes and subclasses."""
    guard = torch._C._DisableFuncTorch()  # On 2.0 it is no context manager, and acts while it lives.
    transforms = guard if hasattr(guard, "__enter__") else contextlib.nullcontext()
    try:
        with transforms, torch._C.DisableTorchFunction(), _disable_current_modes(), torch.no_grad():
            yield
    finally:
        del guard


class Walk:
    """Collects everything reachable from some roots, by a path that is the same in every pass."""

    def __init__(self, script: str) -> None:
        self.found: dict[str, Any] = {}
        self._script = script
        self._entered: set[int] = set()

    def add(self, path: str, value: Any, depth: int = 0) -> None:
        if depth > _MAX_DEPTH or len(self.found) >= _MAX_VALUES:
            return
        self.found[path] = value
        if issubclass(type(value), _SCALARS + _OPAQUE) or id(value) in self._entered:
            return
        # A container that appears twice is walked twice, unless it holds itself.
        self._entered.add(id(value))
        with contextlib.suppress(Exception):
            for suffix, child in list(self._children(value)):
                self.add(path + suffix, child, depth + 1)
        self._entered.discard(id(value))

    def add_surroundings(self, function: Any) -> None:
        """Add what `function` reaches without being passed it: its object, closure and globals."""
        queue, seen = collections.deque([("self", function)]), set()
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
            elif not issubclass(type(value), _SCALARS + _OPAQUE):
                known = len(self.found)
                self.add(name + "'" * sum(path.rstrip("'") == name for path in self.found), value)
                for child in list(self.found.values())[known:]:
                    if issubclass(type(child), torch.nn.Module):
                        queue.append((name, type(child).forward))

    def _named_by(self, function: Any) -> Iterator[tuple[str, Any]]:
        # Real compilation unwraps a compiled function, so both passes look through one.
        function = vars(function).get("_observed_function", function)
        if not isinstance(function, types.FunctionType):
            yield "self", function
            return
        code = function.__code__
        is_own = code.co_filename == self._script
        for name, cell in zip(code.co_freevars, function.__closure__ or ()):
            with contextlib.suppress(ValueError):  # An empty cell.
                value = cell.cell_contents
                if is_own or isinstance(value, (torch.nn.Module, types.FunctionType, types.MethodType)):
                    yield name if is_own else "self", value
        codes = [code] if is_own else []
        for nested in codes:
            codes.extend(const for const in nested.co_consts if isinstance(const, types.CodeType))
            scope = function.__globals__
            yield from ((name, scope[name]) for name in nested.co_names if name in scope)

    def _children(self, value: Any) -> Iterator[tuple[str, Any]]:
        kind = type(value)
        if issubclass(kind, torch.Tensor):
            if value.is_leaf and value.grad is not None:
                yield ".grad", value.grad
            tangent = torch.autograd.forward_ad.unpack_dual(value).tangent
            if tangent is not None:
                yield ".tangent", tangent
        elif issubclass(kind, dict):
            for index, (key, child) in enumerate(dict.items(value)):
                yield f"[{key!r}]" if isinstance(key, (str, int)) else f"[#{index}]", child
        elif issubclass(kind, (list, tuple, collections.deque)):
            yield from ((f"[{index}]", child) for index, child in enumerate(value))
        elif issubclass(kind, torch.nn.Module):
            attributes = vars(value)
            for table in ("_parameters", "_buffers", "_modules"):
                yield from ((f".{name}", child) for name, child in attributes[table].items())
            if "_orig_mod" not in attributes["_modules"]:
                yield from _attributes(value, _MODULE_INTERNALS)
        elif not issubclass(kind, (types.FunctionType, enum.Enum)) and (
            kind.__module__.split(".")[0] not in ("torch", "logging", "threading")
            or kind.__module__.startswith(("torch.optim", "torch.distributions"))
        ):
            yield from _attributes(value, frozenset())


def _attributes(value: Any, ignored: frozenset[str]) -> Iterator[tuple[str, Any]]:
    names = [*getattr(value, "__dict__", ()), *getattr(type(value), "__slots__", ())]
    for name in names:
        if name not in ignored and "dynamo" not in name and not name.startswith("__"):
            with contextlib.suppress(AttributeError):
                yield f".{name}", object.__getattribute__(value, name)


def is_tensor(value: Any) -> bool:
    return issubclass(type(value), torch.Tensor)


def describe(value: Any, recorder: Recorder) -> dict[str, Any]:
    kind = type(value)
    if is_tensor(value):
        return _describe_tensor(value, recorder)
    if issubclass(kind, (numpy.ndarray, numpy.generic)) and value.dtype.kind in "biufc":
        array = numpy.asarray(value)
        facts = {"type": "ndarray", "dtype": array.dtype.name, "shape": array.shape}
        return {**facts, "values": _store_array(array.reshape(-1)[:: sample_step(array.size)], recorder)}
    if kind in (float, complex):
        return {"type": kind.__name__, "values": _store_array(numpy.array([value]), recorder)}
    if issubclass(kind, (*_SCALARS, enum.Enum)):
        return {"type": kind.__name__, "text": hex(value) if kind is int and value >> 64 > 0 else repr(value)}
    if issubclass(kind, (set, frozenset)):
        members = sorted(repr(member) for member in value if isinstance(member, _SCALARS))
        return {"type": kind.__name__, "text": f"{len(value)} members: {members}"}
    if hasattr(kind, "__next__"):
        return {"type": "iterator"}  # Looking inside would use it up.
    return {"type": "callable" if callable(value) and not isinstance(value, type) else kind.__name__}


def _describe_tensor(tensor: Any, recorder: Recorder) -> dict[str, Any]:
    facts: dict[str, Any] = {"type": "Tensor"}
    # Nested, fake and batched tensors each refuse some of these questions; the rest still count.
    with contextlib.suppress(Exception):
        facts.update(dtype=str(tensor.dtype)[len("torch.") :], requires_grad=tensor.requires_grad)
        facts.update(device=tensor.device.type, layout=str(tensor.layout))
        facts["shape"] = [int(size) for size in tensor.shape]
        facts["strides"] = [int(step) for step in tensor.stride()]
        if tensor.numel() and is_plain(tensor):
            reach = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride())) + 1
            facts["span"] = [tensor.data_ptr(), tensor.data_ptr() + reach * tensor.element_size()]
    with contextlib.suppress(Exception):
        facts["values"] = store_values(tensor, recorder)
    return facts


def is_plain(tensor: Any) -> bool:
    """Say whether the tensor's elements lie, as they are, in memory of its own."""
    return bool(
        type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
        and tensor.layout == torch.strided
        and not (tensor.is_meta or tensor.is_nested or tensor.is_quantized or tensor._is_zerotensor())
        and torch._C._has_storage(tensor)
        and not torch._C._functorch.is_functorch_wrapped_tensor(tensor)
    )


def sample_step(elements: int) -> int:
    return max(1, -(-elements // MAX_ELEMENTS))


def store_values(tensor: Any, recorder: Recorder) -> dict[str, Any] | None:
    while torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        tensor = torch._C._functorch.get_unwrapped(tensor)
    tensor = tensor.detach()
    if tensor.is_nested:
        tensor = torch.cat([part.reshape(-1) for part in tensor.unbind()])
    elif tensor.is_quantized:
        tensor = tensor.dequantize()
    elif tensor.layout != torch.strided:
        tensor = tensor.to_dense()
    elif hasattr(type(tensor), "__tensor_flatten__"):
        tensor = torch.cat([getattr(tensor, name).reshape(-1) for name in tensor.__tensor_flatten__()[0]])
    # Always a copy: `numpy()` would forbid the script to resize the original.
    flat = tensor.reshape(-1)[:: sample_step(tensor.numel())].to("cpu", copy=True)
    if flat.is_floating_point() and flat.dtype not in (torch.float32, torch.float64):
        flat = flat.float()
    return _store_array(flat.resolve_conj().resolve_neg().numpy(), recorder)


def _store_array(array: Any, recorder: Recorder) -> dict[str, Any] | None:
    if recorder.stored_bytes + array.nbytes > MAX_STORED_BYTES:
        return None
    return {**recorder.store(array.tobytes()), "format": array.dtype.name}
