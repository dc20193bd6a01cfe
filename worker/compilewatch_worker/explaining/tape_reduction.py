"""Reduces a failing call as a list of torch calls: fewer steps, then smaller shapes, then fewer details."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import TypeVar

from compilewatch_common.bugs import Metadata
from compilewatch_worker.explaining import shrinking
from compilewatch_worker.explaining.program import Detail, Program
from compilewatch_worker.explaining.tape import Step
from compilewatch_worker.explaining.trials import Trials

T = TypeVar("T")
_SIZES_TO_TRY = (16, 64)
"""Beyond the smallest. Many faults need a loop that is long enough to be vectorised."""


class TapeReduction:
    """Tells `on_smaller` of each smaller program that fails as the original does."""

    def __init__(
        self, whole: Program, meta: Metadata, trials: Trials, on_smaller: Callable[[Program], None]
    ) -> None:
        self._program, self._meta, self._trials, self._on_smaller = whole, meta, trials, on_smaller

    def run(self) -> None:
        """Reduce, unless the call's operators alone do not show the failure."""
        by_steps = self._first(self._with_steps)
        # The whole is tried last, since it costs as much as all the halving.
        steps = shrinking.halve(self._program.steps, by_steps)
        if by_steps([steps]) is None:
            return
        shrinking.thin_out(steps, by_steps)
        self._drop_details()
        if self._shrink_sizes() and any(name == "values" for name, _ in self._program.details):
            self._drop_details()

    def _first(self, make: Callable[[T], Program]) -> Callable[[Iterable[T]], T | None]:
        """Return a function that finds the first choice whose program fails, and keeps that program."""

        def first(choices: Iterable[T]) -> T | None:
            found = self._trials.first(
                lambda each: self._trials.reproduces(make(each).bug(self._meta)), choices
            )
            if found is not None:
                self._program = make(found)
                self._on_smaller(self._program)
            return found

        return first

    def _with_steps(self, steps: list[Step]) -> Program:
        return replace(self._program, steps=steps)

    def _with_sizes(self, sizes: dict[int, int]) -> Program:
        return replace(self._program, sizes=sizes)

    def _drop_details(self) -> None:
        start, details = self._program, self._program.details

        def keeping(kept: list[Detail]) -> Program:
            return replace(start, dropped=start.dropped | (set(details) - set(kept)))

        shrinking.least(details, self._first(keeping))

    def _shrink_sizes(self) -> bool:
        """Make sizes smaller, each alike wherever it occurs. Say whether any shrank."""
        shapes = [each.value.shape or [] for each in self._program.inputs.values()]
        sizes = sorted({size for shape in shapes for size in shape if size > 1})
        # Sizes that differed still differ, so that no new broadcast or symbol comes about.
        smallest = {size: small for small, size in enumerate(sizes, 2) if small < size}
        by_sizes = self._first(self._with_sizes)
        if smallest and by_sizes([smallest]) is None:
            for size in reversed(smallest):
                by_sizes(self._smaller(size, smallest[size]))
        return bool(self._program.sizes)

    def _smaller(self, size: int, smallest: int) -> Iterator[dict[int, int]]:
        chosen = self._program.sizes
        return (chosen | {size: each} for each in (smallest, *_SIZES_TO_TRY) if each < size)
