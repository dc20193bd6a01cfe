"""Finds a small part of a list that still has some property. Nothing here knows about torch."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")
First = Callable[[Iterable[list[T]]], list[T] | None]
"""Returns the first of some lists that has the property."""


def halve(items: list[T], first: First[T]) -> list[T]:
    """Narrow to a run of neighbours. The middle half finds a cause that the cut has split."""
    while len(items) > 1:
        half, quarter = (len(items) + 1) // 2, len(items) // 4
        windows = [items[:half], items[half:], *([items[quarter : quarter + half]] if quarter else [])]
        if (found := first(windows)) is None:
            break
        items = found
    return items


def thin_out(items: list[T], first: First[T]) -> list[T]:
    """Drop ever smaller chunks, until each item has been tried alone."""
    size = max(1, len(items) // 4)
    while len(items) > 1:
        start = 0
        while True:
            tried: list[list[T]] = []
            if (found := first(_without_chunks(items, size, start, tried))) is None:
                break
            # The chunks before this one were needed, and are not tried again at this size.
            items, start = found, start + size * next(i for i, each in enumerate(tried) if each is found)
        if size == 1:
            break
        size //= 2
    return items


def least(items: list[T], first: First[T]) -> list[T]:
    """Find a minimal part of `items`, which may be empty. The whole must have the property."""
    if not items or first([[]]) is not None:
        return []
    return thin_out(halve(items, first), first)


def _without_chunks(items: list[T], size: int, start: int, tried: list[list[T]]) -> Iterator[list[T]]:
    for index in range(start, len(items) if size < len(items) else 0, size):
        tried.append(items[:index] + items[index + size :])
        yield tried[-1]
