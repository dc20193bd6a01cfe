"""Decides how much of each call is recorded, so that a long loop neither fills the disk nor starves the rest.

Every call is compared until its line has used up its bytes. The first call from a line always is.
"""

from __future__ import annotations

import collections

from .recording import Recorder
from .snapshot import MAX_ELEMENTS

_BYTES_PER_LINE, _BYTES_PER_PASS = 1 << 32, 1 << 33
"""Of tensors read. Reading this much takes seconds."""
_BYTES_PER_EVENT_BYTE = 64
"""A byte of an event takes about as long to write and judge as this many of a tensor take to read."""
_BYTES_PER_PYTHON_VALUE, _BYTES_PER_FORK = 1 << 11, 1 << 24
_ELEMENTS_BY_STORED_BYTES = ((1 << 28, 1 << 10), (1 << 27, 1 << 16))
"""Once a pass has stored so many bytes, a repeated call keeps only so many numbers of each tensor."""


class Budget:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._spent: collections.Counter[str] = collections.Counter()
        self._counted = 0

    def most_elements(self, site: str) -> int:
        """Return how many numbers the next call from a line may keep of each tensor. Zero records none."""
        if site not in self._spent:
            return MAX_ELEMENTS
        if self._spent[site] > _BYTES_PER_LINE or sum(self._spent.values()) > _BYTES_PER_PASS:
            return 0
        stored = self._recorder.stored_bytes
        return next((most for size, most in _ELEMENTS_BY_STORED_BYTES if stored > size), MAX_ELEMENTS)

    def charge(self, site: str, python_values: int, has_forked: bool) -> None:
        """Charge a line for all that was read since the last call ended, and for the work around that."""
        total = self._recorder.read_bytes + _BYTES_PER_EVENT_BYTE * self._recorder.event_bytes
        self._spent[site] += total - self._counted + _BYTES_PER_PYTHON_VALUE * python_values
        self._spent[site] += _BYTES_PER_FORK * has_forked
        self._counted = total
