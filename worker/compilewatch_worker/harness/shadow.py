"""The reference pass: eager execution with a float64 twin of every storage.

Each operator runs twice, on the real tensors and on their twins. Twins are kept per storage, so views,
in-place updates, closures and backward passes need no special handling. Alongside, each storage carries
whether random numbers reached it and the coarsest floating type that it was computed through.
"""

from __future__ import annotations

import contextlib
import functools
import math
import threading
from dataclasses import dataclass
from typing import Any, Iterator

import numpy
import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_map

from . import randomness, snapshot
from .recording import Recorder, Recording

_UNINITIALISED = frozenset(
    "empty empty_like empty_strided empty_permuted new_empty new_empty_strided".split()
)
# Arguments that some operators write to although their schema does not say so.
_UNDECLARED_WRITES = frozenset(("running_mean", "running_var", "noise"))
_CONVOLUTIONS = frozenset(
    "convolution convolution_backward _convolution _cudnn_rnn _cudnn_rnn_backward".split()
)
_PRODUCTS = frozenset("mm bmm addmm baddbmm addbmm mv addmv dot _addmm_activation".split())
_INTEGERS_BY_SIZE = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_SUMS, _ONE_STEP = ("sum", "mean"), 1 + 2.0**-23
_TF32_EPSILON = 2.0**-8
"""TF32 has ten bits. Two more are allowed, since eager may well have used a kernel that is exact."""


@dataclass
class _Twin:
    keeps_address: Any
    """A weak reference, which stops another storage from taking this one's key."""
    dtype: Any
    wide: Any = None
    seen: Any = None
    """The storage's bits when `wide` last agreed with it. A write behind torch's back changes them unseen."""
    ties: tuple[Any, Any] | None = None
    """For the indices from an unstable sort: their strides, and a mask of those that are one among equals."""
    arbitrary: bool = False
    epsilon: float = 0.0


class Reference(TorchDispatchMode):  # type: ignore[misc]
    """Runs each operator on the twins too. Two passes with different `fill` show reads of unset memory."""

    def __init__(self, compiled: Recording, fill: int) -> None:
        super().__init__()
        self.erratic = False
        """Whether random numbers have steered this call's control flow or shapes."""
        self._compiled = compiled
        self._fill = fill
        self._inside = 0
        self._is_seeded_alike = self._has_drawn = False
        self._epsilon = 0.0
        self._twins: dict[int, _Twin] = {}

    @contextlib.contextmanager
    def inside(self, key: str) -> Iterator[None]:
        """Shadow one call."""
        self._is_seeded_alike = self._compiled.calls.get(key, {}).get("eager_random", False)
        self.erratic, self._has_drawn, self._epsilon = False, False, 0.0
        self._twins = {
            key: twin for key, twin in list(self._twins.items()) if not twin.keeps_address.expired()
        }
        self._inside += 1
        try:
            # A mode acts only in the thread that entered it.
            with contextlib.nullcontext() if threading.current_thread() is threading.main_thread() else self:
                yield
        finally:
            self._inside -= 1

    def replay(self, key: str, found: dict[str, Any]) -> None:
        """Give a call the very inputs that it had when compiled, so that earlier noise does not add up."""
        recorded = self._compiled.calls.get(key, {}).get("before", {})
        for path, value in found.items():
            blob = recorded.get(path, {}).get("values")
            if blob and blob.get("step") == 1 and snapshot.is_tensor(value) and snapshot.is_plain(value):
                with contextlib.suppress(RuntimeError):  # Another shape, or overlapping elements.
                    array = numpy.frombuffer(self._compiled.load(blob), blob["format"]).copy()
                    wanted = torch.from_numpy(array).view(value.shape).to(value)
                    if not torch.equal(wanted, value):
                        value.data.copy_(wanted)
                    self._twins.pop(value.untyped_storage()._cdata, None)

    def describe(self, value: Any, recorder: Recorder, most: int) -> dict[str, Any]:
        if not (snapshot.is_tensor(value) and snapshot.is_plain(value)):
            return {"epsilon": self._epsilon}
        twin = self._twin(value)
        wide = (
            snapshot.store_values(self._widened(value), recorder, most) if _has_twin_values(value) else None
        )
        facts = {"float64": wide, "arbitrary": twin.arbitrary, "epsilon": twin.epsilon}
        if twin.ties and (twin.ties[0], twin.ties[1].shape) == (value.stride(), value.shape):
            facts.update(arbitrary=False, ties=snapshot.store_values(twin.ties[1], recorder, most))
        return facts

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = func.overloadpacket.__name__
        inputs = _tensors((args, kwargs))
        if not self._inside and not any(t.untyped_storage()._cdata in self._twins for t in inputs):
            return func(*args, **kwargs)
        if _is_composite(func):  # Autograd, which takes these apart, is off under `inference_mode`.
            with self:
                return func._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *args, **kwargs)
        if name == "set_":  # It changes no value, and a twin must not read that storage as float64.
            return func(*args, **kwargs)

        is_seeded = torch.Tag.nondeterministic_seeded in func.tags
        generators = randomness.capture() if is_seeded else None
        named = {**dict(zip((argument.name for argument in func._schema.arguments), args)), **kwargs}
        written = _tensors([named.get(arg.name) for arg in func._schema.arguments if _is_written(arg)])
        wide_args, wide_kwargs = tree_map(self._widen_argument, (args, kwargs))
        sources = [self._twin(tensor) for tensor in inputs]

        result = func(*args, **kwargs)

        drew = is_seeded and (randomness.capture() != generators or named.get("generator") is not None)
        is_random = drew and not self._is_seeded_alike
        self._has_drawn |= is_random
        from_random = any(twin.arbitrary for twin in sources) and not name.endswith("_like")
        if from_random and self._inside and _leaks_into_python(func, name, named):
            self.erratic = True
        created = [t for t in _tensors(result) if not any(self._twin(t) is source for source in sources)]
        epsilon = max([0.0, *map(_epsilon, inputs + created), *(twin.epsilon for twin in sources)])
        if _may_use_tf32(name, inputs):
            epsilon = max(epsilon, _TF32_EPSILON)
        self._epsilon = max(self._epsilon, epsilon)
        for tensor in created + written:
            twin = self._twin(tensor)
            twin.arbitrary |= from_random or bool(self._inside and (is_random or self.erratic))
            twin.epsilon, twin.ties = epsilon, None

        if name in _UNINITIALISED:
            for tensor in created if self._inside else []:
                tensor.fill_(float("nan") if self._fill and tensor.is_floating_point() else self._fill)
        elif "c10d" in str(func):
            # A collective is not run twice. Its results may come later, so their twins are made when needed.
            for tensor in inputs:
                self._twin(tensor).wide = None
        elif created or written:
            if drew or not self._shadow(func, wide_args, wide_kwargs, result, created):
                for tensor in written:
                    self._twin(tensor).wide = None
            for tensor in written:
                self._note_written(tensor)
            ties = _ties(name, named, result)
            if ties is not None and ties.any() and not (twin := self._twin(result[1])).arbitrary:
                twin.arbitrary, twin.ties = True, (result[1].stride(), ties)
        return result

    def _shadow(self, func: Any, args: Any, kwargs: Any, result: Any, created: list[Any]) -> bool:
        """Run an operator on the twins. Return False if it has no float64 form: real results stand in."""
        try:
            with torch.random.fork_rng(devices=[], enabled=torch.Tag.nondeterministic_seeded in func.tags):
                wide_result = func(*args, **kwargs)
        except Exception:
            return False
        for real, wide in zip(tree_flatten(result)[0], tree_flatten(wide_result)[0]):
            is_new = any(real is tensor for tensor in created)
            if is_new and _has_twin_values(real) and real.shape == wide.shape and not _overruled(real, wide):
                with contextlib.suppress(RuntimeError):  # Overlapping elements.
                    self._widened(real).copy_(wide * _ONE_STEP if self._is_nudged(func, real) else wide)
        return True

    def _is_nudged(self, func: Any, real: Any) -> bool:
        """Say whether a twin is moved by one step of float32, as adding in another order may move a sum.

        Only the second pass does this, which shows how far such a step carries.
        """
        return bool(self._fill) and real.dtype == torch.float32 and func.overloadpacket.__name__ in _SUMS

    def _twin(self, tensor: Any) -> _Twin:
        storage = tensor.untyped_storage()
        if storage._cdata not in self._twins:
            self._twins[storage._cdata] = _Twin(StorageWeakRef(storage), tensor.dtype)
        return self._twins[storage._cdata]

    def _widen_argument(self, value: Any) -> Any:
        if isinstance(value, torch.dtype):
            return _wide_dtype(value)
        if not isinstance(value, torch.Tensor):
            return value
        if snapshot.is_plain(value) and _has_twin_values(value):
            return self._widened(value)
        return value.clone()  # A copy, or an in-place operator would be applied to it twice.

    def _widened(self, tensor: Any) -> Any:
        twin = self._twin(tensor)
        length = tensor.untyped_storage().nbytes() // tensor.element_size()
        whole = tensor.detach().as_strided((length,), (1,), 0)
        if twin.wide is None or twin.dtype != tensor.dtype or len(twin.wide) != length:
            twin.dtype, twin.seen = tensor.dtype, _bits(whole).clone()
            twin.wide = whole.to(_wide_dtype(twin.dtype), copy=True)
        elif not torch.equal(_bits(tensor), _laid_out_as(tensor, twin.seen)):
            # What was written through a pointer has no float64 form, and may have come from any tensor.
            twin.wide = torch.where(_bits(whole) == twin.seen, twin.wide, whole.to(twin.wide.dtype))
            twin.seen, twin.ties = _bits(whole).clone(), None
            twin.arbitrary |= bool(self._inside and self._has_drawn)
            twin.epsilon = max(twin.epsilon, self._epsilon)
        return _laid_out_as(tensor, twin.wide)

    def _note_written(self, tensor: Any) -> None:
        """Accept what an operator has written to a tensor, since it has written to the twin too."""
        twin = self._twin(tensor)
        if twin.wide is not None and _has_twin_values(tensor):
            try:
                _laid_out_as(tensor, twin.seen).copy_(_bits(tensor))
            except RuntimeError:  # It was resized, or its elements overlap.
                twin.wide = None


@functools.lru_cache(maxsize=None)
def _is_composite(func: Any) -> bool:
    """Say whether an operator of torch's only calls others, as `linear` and `conv2d` do."""
    has_kernel = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, func.name())
    with contextlib.suppress(RuntimeError):  # The dispatcher does not know the operator.
        keys = [key for key in ("CompositeImplicitAutograd", "CPU", "CUDA") if has_kernel(key)]
        return func.namespace == "aten" and keys == ["CompositeImplicitAutograd"]
    return False


def _laid_out_as(tensor: Any, flat: Any) -> Any:
    return flat.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())


def _bits(tensor: Any) -> Any:
    """View a tensor as integers, among which a NaN equals itself."""
    return tensor.detach().view(_INTEGERS_BY_SIZE.get(tensor.element_size(), tensor.dtype))


def _tensors(tree: Any) -> list[Any]:
    return [leaf for leaf in tree_flatten(tree)[0] if snapshot.is_tensor(leaf) and snapshot.is_plain(leaf)]


def _has_twin_values(tensor: Any) -> bool:
    return bool(tensor.numel()) and not (tensor.is_conj() or tensor.is_neg())


def _is_written(argument: Any) -> bool:
    return bool(argument.alias_info and argument.alias_info.is_write) or argument.name in _UNDECLARED_WRITES


def _wide_dtype(dtype: Any) -> Any:
    return torch.float64 if dtype.is_floating_point else torch.complex128 if dtype.is_complex else dtype


def _epsilon(tensor: Any) -> float:
    with contextlib.suppress(TypeError, NotImplementedError):
        return float(torch.finfo(tensor.dtype).eps)
    return 0.0


def _is_on_gpu(tensor: Any) -> bool:
    return bool(tensor.is_cuda)


def _may_use_tf32(name: str, inputs: list[Any]) -> bool:
    """Say whether the settings let this operator round float32 inputs to fewer bits."""
    if not (inputs and inputs[0].dtype == torch.float32 and _is_on_gpu(inputs[0])):
        return False
    try:
        if name in _CONVOLUTIONS:
            return bool(torch.backends.cudnn.allow_tf32)
        return name in _PRODUCTS and bool(torch.backends.cuda.matmul.allow_tf32)
    except RuntimeError:  # The script used the newer settings, whose one purpose is to choose TF32.
        return True


def _leaks_into_python(func: Any, name: str, named: dict[str, Any]) -> bool:
    """Say whether the operator's values decide a shape or a Python number."""
    if name == "index":
        return any(index is not None and index.dtype == torch.bool for index in named["indices"])
    return bool({torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output} & set(func.tags))


def _overruled(real: Any, wide: Any) -> bool:
    """Say whether rounding decides most of a mask, which makes it the program's behaviour and not noise."""
    return bool(real.dtype == torch.bool and real.numel() > 1 and (real != wide).sum() * 2 > real.numel())


def _ties(name: str, named: dict[str, Any], result: Any) -> Any:
    """For an operator that promises no order among equal elements, mark the results that have an equal."""
    if name not in ("sort", "topk", "kthvalue", "mode", "median") or named.get("stable"):
        return None
    if not isinstance(result, tuple) or not named["self"].dim():
        return None
    every, picked, dim = named["self"], result[0], named.get("dim", -1)
    kept = picked if picked.dim() == every.dim() else picked.unsqueeze(dim)
    every, kept = (each.double().nan_to_num(math.inf).movedim(dim, -1).contiguous() for each in (every, kept))
    first, last = (torch.searchsorted(every.sort()[0], kept, right=side) for side in (False, True))
    return (last - first > 1).movedim(-1, dim).reshape(picked.shape)
