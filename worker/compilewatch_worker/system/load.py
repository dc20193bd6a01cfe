"""Measures what the machine's other programs leave to a run: time on a core, and memory."""

import contextlib
import math
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

_NEXT_TO_NOTHING = 100 * 10**6
"""With fewer bytes free, the kernel spends its time reading pages back in."""


@dataclass
class Load:
    """What a run met on the machine. The defaults are those of a quiet one."""

    waiting_share: float = 0.0
    """The part of its time in which it waited for a core."""
    memory_limit: int = 0
    least_room: float = math.inf
    """The least memory that it could have had at any time: its own, and the machine's free memory."""
    least_free: float = math.inf

    @property
    def is_swapping(self) -> bool:
        return self.least_free < _NEXT_TO_NOTHING

    def lacks(self, wanted: float) -> bool:
        """Say whether the machine, and not the limit, may have refused a request for so many bytes."""
        return wanted < self.memory_limit and self.least_room < self.memory_limit


class OwnTime:
    """Counts the time in which the group ran or slept, from the kernel's statistics for each thread.

    An endless loop runs and a deadlock sleeps, so both use it up, however busy the machine is.
    """

    def __init__(self) -> None:
        self._started = time.monotonic()
        self._paused_at: float | None = None
        self._threads: dict[Path, tuple[int, int]] = {}
        """How many nanoseconds each thread has run, and has waited to run. Threads that ended stay."""

    @property
    def elapsed(self) -> float:
        return (self._paused_at or time.monotonic()) - self._started

    def pause(self) -> None:
        """Stop counting, since the group is being kept from running."""
        self._paused_at = time.monotonic()

    def resume(self) -> None:
        self._started, self._paused_at = time.monotonic() - self.elapsed, None

    def seconds(self, pids: Iterable[int]) -> float:
        """Look at these processes again, and return the group's time so far."""
        for pid in pids:
            with contextlib.suppress(OSError):
                for thread in Path(f"/proc/{pid}/task").iterdir():
                    with contextlib.suppress(OSError, ValueError):
                        ran, waited, _ = map(int, (thread / "schedstat").read_text().split())
                        self._threads[thread] = ran, waited
        running, waiting = (sum(each[part] for each in self._threads.values()) / 1e9 for part in (0, 1))
        # Threads wait side by side, so their waits can add up to more than the time that has passed.
        return min(self.elapsed, max(running, self.elapsed - waiting))
