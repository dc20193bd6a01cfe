"""Compares one call's outputs and side effects between the eager pass and the compiled pass."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from compilewatch_common.bugs import Metadata
from compilewatch_worker.oracle import numerics
from compilewatch_worker.oracle.trace import Call, Trace, Value

_MAX_ALIASED_OUTPUTS = 200


@dataclass(frozen=True)
class Difference:
    aspect: str
    path: str
    detail: str


@dataclass
class CallComparison:
    key: str
    eager: Trace
    compiled: Trace
    references: Callable[[], list[Trace]]
    """Two reference passes. They are run only once something differs."""
    meta: Metadata

    def __post_init__(self) -> None:
        self._want, self._got = self.eager.calls[self.key], self.compiled.calls[self.key]

    @property
    def is_possible(self) -> bool:
        """Whether both calls had inputs of the same shapes, which random ones may not."""
        inputs = self._got.before
        return self._want.kind == "backward" or all(
            path not in inputs or inputs[path].form == value.form for path, value in self._want.before.items()
        )

    def first_difference(self) -> Difference | None:
        want, got = _results(self._want), _results(self._got)
        paths = [*self._want.outputs, *self._changed_state()]
        form = next(self._differences_in_form(paths, want, got), None)
        if form:
            return None if self._is_erratic() else self._named(form)
        alike = (path for path in paths if path in got and want[path].form == got[path].form)
        contents = filter(None, (self._content(path, want[path], got[path]) for path in alike))
        found = next(chain(contents, self._aliasing(want, got)), None)
        return self._named(found) if found else None

    def _named(self, difference: Difference) -> Difference:
        path = re.sub(r"@\d+(?=\.grad$)", "", difference.path)
        is_gradient = difference.aspect == "value" and (self._want.kind == "backward" or ".grad" in path)
        return Difference("gradient" if is_gradient else difference.aspect, path, difference.detail)

    def _changed_state(self) -> Iterator[str]:
        for path, value in self._want.after.items():
            # Compiling keeps books of its own in Python objects, so only tensors count when it alone acts.
            if _changed(path, self._want) or (value.type == "Tensor" and _changed(path, self._got)):
                yield path

    def _differences_in_form(
        self, paths: list[str], want: dict[str, Value], got: dict[str, Value]
    ) -> Iterator[Difference]:
        for path in self._got.outputs:
            if path not in want:
                yield Difference("structure", path, "only compiled returns this")
        for path in paths:
            expected, actual = want[path], got.get(path)
            if actual is None or actual.type != expected.type:
                if not self._is_empty_gradient(path, expected, actual):
                    found = actual.type if actual else "nothing"
                    yield Difference("structure", path, f"eager has {expected.type}, compiled {found}")
                continue
            facts = {name: (getattr(expected, name), getattr(actual, name)) for name in _FACTS}
            if self.meta.compare_strides:
                facts["strides"] = (_telling_strides(expected), _telling_strides(actual))
            for name, (in_eager, in_compiled) in facts.items():
                if in_eager != in_compiled:
                    yield Difference(name, path, f"eager has {in_eager}, compiled {in_compiled}")

    def _is_empty_gradient(self, path: str, expected: Value, actual: Value | None) -> bool:
        """Say whether compiled gave zeros to an input that eager's backward never reaches."""
        is_gradient = self._want.kind == "backward" or path.endswith(".grad")
        if not (is_gradient and expected.type == "NoneType" and actual and actual.values):
            return False
        return not self.compiled.array(actual.values).any()

    def _aliasing(self, want: dict[str, Value], got: dict[str, Value]) -> Iterator[Difference]:
        tensors = [path for path, value in want.items() if value.span and path in got and got[path].span]
        outputs = (path for path in tensors if path in self._want.outputs and self._want.kind == "call")
        for path in islice(outputs, _MAX_ALIASED_OUTPUTS):
            for other in tensors:
                in_eager = _overlap(want[path], want[other])
                if in_eager != _overlap(got[path], got[other]):
                    where = "in eager only" if in_eager else "only when compiled"
                    yield Difference("aliasing", path, f"shares memory with {other} {where}")

    def _content(self, path: str, want: Value, got: Value) -> Difference | None:
        if want.content == got.content:
            return None
        if want.values is None or got.values is None:
            return self._text(path, want, got) if want.text != got.text else None
        actual, expected = self.compiled.array(got.values), self.eager.array(want.values)
        if actual.shape != expected.shape:
            return Difference("shape", path, f"eager has {expected.size} elements, compiled {actual.size}")
        agree = numerics.agreeing(actual, expected, self._tolerance(numerics.epsilon_of(want.dtype)))
        if agree.all() or self._is_explained(path, want, actual, expected):
            return None
        return Difference("value", path, numerics.describe_mismatch(actual, expected, agree))

    def _text(self, path: str, want: Value, got: Value) -> Difference | None:
        seen = {value.text for _, value in self._in_references(path)}
        if self._is_erratic() or seen - {want.text} or (self._want.generators and want.type != "dtype"):
            return None
        return Difference("value", path, f"eager has {want.text!s:.200}, compiled {got.text!s:.200}")

    def _is_explained(self, path: str, want: Value, actual: numerics.Array, expected: numerics.Array) -> bool:
        """Say whether randomness, uninitialised memory, earlier noise or rounding accounts for a mismatch."""
        references = [(trace, value) for trace, value in self._in_references(path) if value.values]
        arrays = [trace.array(value.values) for trace, value in references if value.values]
        is_traced = len(arrays) == 2 and all(array.shape == actual.shape for array in arrays)
        # The reference follows torch's random numbers from tensor to tensor, but not out of torch.
        if self._want.generators.keys() - ({"cpu", "cuda"} if is_traced and want.type == "Tensor" else set()):
            return True
        if not is_traced:
            return not self._had_same_inputs()
        trace, reference = references[0]
        if reference.arbitrary or self._is_erratic():
            return True
        tolerance = self._tolerance(max(reference.epsilon, numerics.epsilon_of(want.dtype)))
        settled = numerics.agreeing(arrays[0], arrays[1], tolerance)
        if want.type != "Tensor" and not numerics.agreeing(arrays[0], expected, tolerance).all():
            return True
        actual, eager = actual[settled], arrays[0][settled]
        if numerics.agreeing(actual, eager, tolerance).all():
            return True
        if reference.float64 is None or self.meta.rtol is not None or self.meta.atol is not None:
            return False
        return numerics.is_rounding(actual, eager, trace.array(reference.float64)[settled], tolerance)

    def _tolerance(self, epsilon: float) -> numerics.Tolerance:
        usual = numerics.tolerance_for(epsilon)
        return numerics.Tolerance(
            usual.rtol if self.meta.rtol is None else self.meta.rtol,
            usual.atol if self.meta.atol is None else self.meta.atol,
        )

    def _in_references(self, path: str) -> Iterator[tuple[Trace, Value]]:
        for trace in self.references():
            if self.key in trace.calls and path in (results := _results(trace.calls[self.key])):
                yield trace, results[path]

    def _is_erratic(self) -> bool:
        if self._want.generators.keys() & {"python", "numpy"} and self._want.kind == "call":
            return _shapes(self._want) != _shapes(self._got)
        return bool(self._want.generators) and any(
            trace.calls[self.key].erratic for trace in self.references() if self.key in trace.calls
        )

    def _had_same_inputs(self) -> bool:
        for path, value in self._want.before.items():
            other = self._got.before.get(path)
            if other and value.values and other.values and value.content != other.content:
                actual, expected = self.compiled.array(other.values), self.eager.array(value.values)
                if actual.shape != expected.shape or not np.allclose(actual, expected, equal_nan=True):
                    return False
        return True


_FACTS = ("dtype", "shape", "device", "layout", "requires_grad")


def _results(call: Call) -> dict[str, Value]:
    return call.outputs | call.after


def _shapes(call: Call) -> list[list[int] | None]:
    return [value.shape for value in call.outputs.values()]


def _changed(path: str, call: Call) -> bool:
    before, after = call.before.get(path), call.after.get(path)
    if before is None or after is None:
        return before is not after
    return (before.form, before.content, before.strides) != (after.form, after.content, after.strides)


def _telling_strides(value: Value) -> list[int]:
    """List the strides that matter: a dimension of size one can have any."""
    return [step for step, size in zip(value.strides or [], value.shape or [], strict=False) if size > 1]


def _overlap(one: Value, other: Value) -> bool:
    return bool(one.span and other.span and one.span[0] < other.span[1] and other.span[0] < one.span[1])
