"""Describes values, tensors above all, without disturbing them."""

from __future__ import annotations

import contextlib
import enum
import types
from typing import Any, Iterable, Iterator

import numpy
import torch
from torch.utils._python_dispatch import _disable_current_modes

from .recording import Recorder
from .walk import SCALARS, Walk

MAX_ELEMENTS = 1 << 24
"""A larger tensor is cut into this many blocks, and each is recorded as one number."""
_MODEL_ELEMENTS, _ELEMENTS_IN_A_MODEL = 1 << 25, 1 << 16
"""Where one call reaches more elements than the first, as in a real model, each tensor gives the second."""
MAX_STORED_BYTES = 900 * 10**6
_ELEMENTS_AT_A_TIME = 1 << 22
_TRACING_TYPES = frozenset(("FakeTensor", "FunctionalTensor", "Proxy", "SymInt", "SymFloat", "SymBool"))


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


def wait_for_device() -> None:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()


def is_tensor(value: Any) -> bool:
    return issubclass(type(value), torch.Tensor)


def tensors_in(root: Any, name: str = "") -> dict[str, Any]:
    """Find the tensors in a value, by their paths from `name`."""
    walk = Walk("/nowhere/")
    with unseen():
        walk.add(name, root)
    return {path: value for path, value in walk.found.items() if is_tensor(value)}


def is_iterator(value: Any) -> bool:
    return hasattr(type(value), "__next__")


def most_elements(values: Iterable[Any], allowed: int) -> int:
    """Return how many numbers to record of each of these values."""
    total = sum(each.numel() for each in values if type(each) in (torch.Tensor, torch.nn.Parameter))
    return min(allowed, MAX_ELEMENTS if total <= _MODEL_ELEMENTS else _ELEMENTS_IN_A_MODEL)


def describe_all(found: dict[str, Any], recorder: Recorder, allowed: int) -> dict[str, Any]:
    most = most_elements(found.values(), allowed)
    return {path: describe(value, recorder, most) for path, value in found.items()}


def describe(value: Any, recorder: Recorder, most: int = MAX_ELEMENTS) -> dict[str, Any]:
    kind = type(value)
    if kind.__name__ in _TRACING_TYPES and kind.__module__.startswith("torch"):
        return {"type": kind.__name__, "traced": True}
    if is_tensor(value):
        return _describe_tensor(value, recorder, most)
    if issubclass(kind, (numpy.ndarray, numpy.generic)) and value.dtype.kind in "biufc":
        array = numpy.asarray(value)
        values = _store_array(array.reshape(-1)[:: block_size(array.size, most)], recorder)
        return {"type": "ndarray", "dtype": array.dtype.name, "shape": array.shape, "values": values}
    if kind in (float, complex):
        return {"type": kind.__name__, "values": _store_array(numpy.array([value]), recorder)}
    if issubclass(kind, (*SCALARS, enum.Enum)):
        return {"type": kind.__name__, "text": hex(value) if kind is int and value >> 64 > 0 else repr(value)}
    if issubclass(kind, (set, frozenset)):
        members = sorted(repr(member) for member in value if isinstance(member, SCALARS))
        return {"type": "set", "text": f"{len(value)} members: {members}"}
    if is_iterator(value):  # A generator can also be sent to, thrown into and closed.
        return {"type": "generator" if kind is types.GeneratorType else "iterator"}
    return {"type": "callable" if callable(value) and not isinstance(value, type) else kind.__name__}


def _describe_tensor(tensor: Any, recorder: Recorder, most: int) -> dict[str, Any]:
    facts: dict[str, Any] = {"type": "Tensor"}
    if not type(tensor).__module__.startswith(("torch.nn", "torch.distributed._functional")):
        facts["subclass"] = None if type(tensor) is torch.Tensor else type(tensor).__name__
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
        facts["values"] = store_values(tensor, recorder, most)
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


def block_size(elements: int, most: int) -> int:
    """Return an odd size, whose blocks do not keep to the same columns as those of a power of two would."""
    return -(-elements // most) | 1


def store_values(tensor: Any, recorder: Recorder, most: int) -> dict[str, Any] | None:
    while torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        tensor = torch._C._functorch.get_unwrapped(tensor)
    if hasattr(type(tensor), "trigger_wait"):
        tensor = tensor.trigger_wait()  # The result of a collective that may still be under way.
    tensor = tensor.detach()
    if tensor.is_nested:
        tensor = torch.cat([part.reshape(-1) for part in tensor.unbind()])
    elif tensor.is_quantized:
        tensor = tensor.dequantize()
    elif tensor.layout != torch.strided:
        tensor = tensor.to_dense()
    elif hasattr(type(tensor), "__tensor_flatten__"):
        parts = [getattr(tensor, name) for name in tensor.__tensor_flatten__()[0]]
        parts = [getattr(part, "trigger_wait", part.detach)() for part in parts if is_tensor(part)]
        tensor = torch.cat([part.reshape(-1) for part in parts])
    # Always a copy: `numpy()` would forbid the script to resize the original.
    step, flat = block_size(tensor.numel(), most), tensor.reshape(-1)
    if step > 1:
        recorder.read_bytes += flat.numel() * flat.element_size()
        flat = torch.cat(
            [_by_blocks(part, step) for part in flat.split(step * -(-_ELEMENTS_AT_A_TIME // step))]
        )
    flat = flat.to("cpu", copy=True)
    if flat.is_floating_point() and flat.dtype not in (torch.float32, torch.float64):
        flat = flat.float()
    stored = _store_array(flat.resolve_conj().resolve_neg().numpy(), recorder)
    return stored and {**stored, "step": step}


def _by_blocks(flat: Any, size: int) -> Any:
    """Reduce each block to a number that every element has a say in: the mean, or the sum of integers."""
    is_exact = not (flat.is_floating_point() or flat.is_complex())
    wide = flat.to(torch.int64 if is_exact else torch.complex128 if flat.is_complex() else torch.float64)
    sums = torch.cat([wide, wide.new_zeros(-len(wide) % size)]).view(-1, size).sum(1)
    return sums if is_exact else (sums / size).to(flat.dtype if flat.element_size() >= 4 else torch.float32)


def _store_array(array: Any, recorder: Recorder) -> dict[str, Any] | None:
    recorder.read_bytes += array.nbytes
    if recorder.stored_bytes + array.nbytes > MAX_STORED_BYTES:
        return None
    return {**recorder.store(array.tobytes()), "format": array.dtype.name}
