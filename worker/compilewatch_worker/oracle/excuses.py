"""Looks for an innocent cause when a call's values differ, with the help of the reference passes."""

import re
from collections.abc import Iterator

from compilewatch_worker.oracle import numerics, source
from compilewatch_worker.oracle.case import Case
from compilewatch_worker.oracle.trace import Call, Trace, Value

_ALL_BUT_EQUAL = numerics.Tolerance(1e-5, 1e-8)


class Excuses:
    """Answers for one call. The reference passes are run only once they are needed."""

    def __init__(self, key: str, case: Case) -> None:
        self._key, self._case, self._meta = key, case, case.bug.meta
        self._eager, self._compiled, self._references = case.eager, case.compiled, case.evidence.references
        self._want, self._got = self._eager.calls[key], self._compiled.calls[key]

    def is_drawn(self, path: str) -> bool:
        """Say whether random numbers reach a result."""
        drew_in_python = self._want.generators.keys() & {"python", "numpy"}
        return bool(drew_in_python) or any(value.arbitrary for _, value in self._in_references(path))

    def is_address(self, want: Value, got: Value) -> bool:
        """Say whether a Python value differs only by an address, which no two passes share."""
        if want.type == "Tensor":
            return False
        texts = [re.sub(r"(?<=.)0x[0-9a-f]+", "", value.text or "") for value in (want, got)]
        if source.takes_addresses(self._case.own_code):
            texts = [re.sub(r"-?\d{3,}", "", text) for text in texts]
        return want.text is not None and texts[0] == texts[1]

    def explains_text(self, path: str, want: Value) -> bool:
        """Say whether randomness, a clock or earlier noise accounts for another Python value."""
        seen = [value.text for _, value in self._in_references(path)]
        is_unclear = len(seen) < 2 and self._needs_references()
        is_drawn = self._want.generators and want.type != "dtype"
        return bool(self.is_erratic() or is_unclear or set(seen) - {want.text} or is_drawn)

    def explains_numbers(
        self, path: str, want: Value, actual: numerics.Array, expected: numerics.Array
    ) -> bool:
        """Say whether randomness, uninitialised memory, earlier noise or rounding accounts for a mismatch."""
        references = [(trace, value) for trace, value in self._in_references(path) if value.values]
        arrays = [trace.array(value.values) for trace, value in references if value.values]
        is_traced = len(arrays) == 2 and all(array.shape == actual.shape for array in arrays)
        # The reference follows torch's random numbers from tensor to tensor, but not out of torch.
        if self._want.generators.keys() - ({"cpu", "cuda"} if is_traced and want.type == "Tensor" else set()):
            return True
        if not is_traced:
            follows_a_draw = self._want.kind == "backward" and any(
                call.generators and not call.eager_random for call in self._compiled.calls.values()
            )
            return follows_a_draw or self._needs_references() or not self._had_same_inputs()
        trace, reference = references[0]
        if reference.arbitrary or self.is_erratic() or self._has_drifted():
            return True
        tolerance = self.tolerance(max(reference.epsilon, numerics.epsilon_of(want.dtype)))
        settled = numerics.agreeing(arrays[0], arrays[1], tolerance)
        if reference.ties:
            settled &= trace.array(reference.ties) == 0
        if want.type != "Tensor" and not numerics.agreeing(arrays[0], expected, tolerance).all():
            return True
        actual, eager = actual[settled], arrays[0][settled]
        if numerics.agreeing(actual, eager, tolerance).all():
            return True
        if reference.float64 is None or self._meta.rtol is not None or self._meta.atol is not None:
            return False
        exact, *nudged = (each.array(value.float64)[settled] for each, value in references if value.float64)
        return numerics.is_rounding(actual, eager, exact, tolerance, *nudged)

    def tolerance(self, epsilon: float) -> numerics.Tolerance:
        usual = numerics.tolerance_for(epsilon)
        rtol = usual.rtol if self._meta.rtol is None else self._meta.rtol
        atol = usual.atol if self._meta.atol is None else self._meta.atol
        return numerics.Tolerance(rtol, atol)

    def _in_references(self, path: str) -> Iterator[tuple[Trace, Value]]:
        for trace in self._references():
            if self._key in trace.calls and path in (results := trace.calls[self._key].results):
                yield trace, results[path]

    def is_erratic(self) -> bool:
        """Say whether random numbers have steered the call's control flow or shapes."""
        if self._want.generators.keys() & {"python", "numpy"} and self._want.kind == "call":
            return _shapes(self._want) != _shapes(self._got)
        return bool(self._want.generators) and any(
            "erratic" in trace.calls[self._key].marks
            for trace in self._references()
            if self._key in trace.calls
        )

    def _needs_references(self) -> bool:
        """Say whether a difference means nothing unless the reference passes have seen this call.

        That is so for a call that reads a clock, and for a repeated one that they had no time to reach.
        """
        is_repeat = not self._key.endswith("#1")
        return "clock" in self._want.marks or (
            is_repeat and any(each.exceeded for each in self._references())
        )

    def _had_same_inputs(self) -> bool:
        return all(self._agree(*pair, _ALL_BUT_EQUAL) for pair in self._changed_inputs())

    def _has_drifted(self) -> bool:
        """Say whether an input differs that is kept only in blocks, which a reference pass cannot replay."""
        return not all(
            self._agree(want, got, self.tolerance(numerics.epsilon_of(want.dtype)))
            for want, got in self._changed_inputs()
            if want.values and want.values.step > 1
        )

    def _changed_inputs(self) -> Iterator[tuple[Value, Value]]:
        for path, want in self._want.before.items():
            got = self._got.before.get(path)
            if got and want.content != got.content:
                yield want, got

    def _agree(self, want: Value, got: Value, tolerance: numerics.Tolerance) -> bool:
        if not (want.values and got.values):
            return True
        actual, expected = self._compiled.array(got.values), self._eager.array(want.values)
        return actual.shape == expected.shape and bool(numerics.agreeing(actual, expected, tolerance).all())


def _shapes(call: Call) -> list[list[int] | None]:
    return [value.shape for value in call.outputs.values()]
