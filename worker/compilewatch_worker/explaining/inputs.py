"""Writes the expression that makes one input of a reduced script."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from compilewatch_worker.oracle.trace import Value

DATA_FILE = "inputs.npz"
_MAX_LITERAL = 48
_MOST_SHUFFLED = 1 << 22


@dataclass(frozen=True)
class Input:
    """A tensor that the reduced function is given."""

    value: Value
    elements: NDArray[Any]
    """Those that were recorded, flat. For a large tensor they are a sample."""

    @property
    def dtype(self) -> str:
        return self.value.dtype or "float32"

    @property
    def is_float(self) -> bool:
        return "float" in self.dtype or "complex" in self.dtype

    @property
    def is_whole(self) -> bool:
        return self.elements.size == math.prod(self.value.shape or [])

    @property
    def is_sorted(self) -> bool:
        """Whether it never falls along its last dimension."""
        rows = self.elements.reshape(self.value.shape or [1]) if self.is_whole else self.elements
        return bool(self.value.shape and (rows[..., 1:] >= rows[..., :-1]).all())

    @property
    def _is_distinct(self) -> bool:
        return np.unique(self.elements).size == self.elements.size > 1

    @property
    def is_contiguous(self) -> bool:
        return self._order == sorted(self._order) and self._is_dense

    def exact(self, shape: list[int], name: str) -> tuple[str, NDArray[Any] | None]:
        """Spell the recorded values, cut down to `shape`.

        Too many for a literal are returned, to be saved under `name`.
        """
        array = np.asarray(self.elements.reshape(self.value.shape or [])[tuple(map(slice, shape))])
        if array.size and (array == array.flat[0]).all():
            return self._call("full", str(shape), _number(array.flat[0]), typed=not self.is_float), None
        if 0 < array.size <= _MAX_LITERAL:
            return self._call("tensor", _literal(array), typed=self.dtype == "float64"), None
        return self._call("tensor", f'saved["{name}"]'), array

    def seeded(self, shape: list[int], keeps_spread: bool) -> str:
        """Spell random values: integers in the recorded range, floats with the recorded spread if asked."""
        size, finite = ", ".join(map(str, shape)) or "()", self.elements[np.isfinite(self.elements)]
        if self.dtype == "bool":
            return f"({self._call('rand', size, dtype='float32')} > 0.5)"
        if not self.is_float:
            least, most = (int(finite.min()), int(finite.max())) if finite.size else (0, 1)
            count = math.prod(shape)
            # Writing twice through one index has no defined result. Far apart, random ones differ anyway.
            if self._is_distinct and count > 1 and most - least < _MOST_SHUFFLED:
                choices = max(most - least + 1, count)
                numbers = self._call("randperm", str(choices)) + f"[:{count}]" * (choices > count)
                return (f"({numbers} + {least})" if least else numbers) + f".view({shape})" * (len(shape) > 1)
            return self._call("randint", str(least), str(min(most + 1, 2**63 - 1)), str(shape))
        if self.dtype.startswith("float8"):
            return f"{self._call('randn', size, dtype='float32')}.to(torch.{self.dtype})"
        if not (keeps_spread and finite.size) or "complex" in self.dtype:
            return self._call("randn", size)
        finite = finite.astype(np.float64)
        low, high = float(finite.min()), float(finite.max())
        if low >= 0 or high <= 0:
            return f"{self._call('empty', size)}.uniform_({low:.3g}, {high:.3g})"
        return f"{self._call('empty', size)}.normal_({finite.mean():.2g}, {finite.std():.2g})"

    def with_ends(self, text: str, values: str) -> str:
        """Put two values first and last into the tensor that `text` makes."""
        places = self._call("tensor", "[0, -1]", dtype="float32")
        return f"{text}.put_({places}, {self._call('tensor', values)})"

    def laid_out(self, text: str, shape: list[int]) -> str:
        """Give the tensor that `text` makes the recorded layout in memory."""
        order, strides = self._order, self.value.strides or []
        if any(step == 0 and size > 1 for step, size in zip(strides, shape, strict=True)):
            first = ", ".join(":" if step else ":1" for step in strides)
            return f"{text}[{first}].contiguous().expand({shape})"
        if not self._is_dense:
            return f"{self._call('empty_strided', str(shape), str(strides), typed=True)}.copy_({text})"
        if order == [0, 2, 3, 1]:
            return f"{text}.to(memory_format=torch.channels_last)"
        back = [order.index(dim) for dim in range(len(order))]
        return f"{text}.permute({order}).contiguous().permute({back})"

    @property
    def _order(self) -> list[int]:
        """The dimensions from the slowest in memory to the fastest. Those of size one keep their places."""
        shape, strides = self.value.shape or [], self.value.strides or []
        moving = iter(sorted((d for d in range(len(strides)) if shape[d] > 1), key=lambda d: -strides[d]))
        return [next(moving) if shape[dim] > 1 else dim for dim in range(len(strides))]

    @property
    def _is_dense(self) -> bool:
        shape, strides, step = self.value.shape or [], self.value.strides or [], 1
        for dim in reversed(self._order):
            if shape[dim] > 1 and strides[dim] != step:
                return 0 in shape
            step *= shape[dim]
        return True

    def _call(self, function: str, *args: str, dtype: str | None = None, typed: bool = False) -> str:
        dtype, usual = dtype or self.dtype, "int64" if function in ("randint", "randperm") else "float32"
        options = [f"dtype=torch.{dtype}"] if typed or dtype != usual else []
        options += [f'device="{self.value.device}"'] if self.value.device not in (None, "cpu") else []
        return f"torch.{function}({', '.join([*args, *options])})"


def _literal(array: Any) -> str:
    return f"[{', '.join(map(_literal, array))}]" if np.ndim(array) else _number(array[()])


def _number(number: Any) -> str:
    if np.iscomplexobj(number):
        return f"complex({_number(number.real)}, {_number(number.imag)})"
    return str(number).replace("inf", "torch.inf").replace("nan", "torch.nan")
