"""Gives a pass the GPU to itself while it is timed, by pausing the passes that run beside it.

A pass asks by writing one byte to its file `turn`. The worker answers with a second, and the pass ends its
turn with a third. The others need do nothing, so a script that hangs keeps nobody waiting.
"""

import contextlib
import signal
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from compilewatch_worker.harness.turns import ASKED, GRANTED
from compilewatch_worker.system.confinement import Watch
from compilewatch_worker.system.processes import signal_group

_LOOKS, _BETWEEN_LOOKS = 50, 0.01
"""Most turns end within these looks. A longer one is seen to end at the pass's next check of its limits."""


class GpuTurns:
    """The passes that are running on one GPU. Threads may share it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running: dict[Path, Watch] = {}
        self._holder: Path | None = None

    @contextlib.contextmanager
    def place(self, file: Path) -> Iterator[Callable[[Watch], None]]:
        """Hold a place for one pass, and yield what its watch is to call from time to time."""
        try:
            yield lambda watch: self._tend(file, watch)
        finally:
            with self._lock:
                self._running.pop(file, None)
            self._end_turn(file)

    def _tend(self, file: Path, watch: Watch) -> None:
        with self._lock:
            if file not in self._running and self._holder:
                _pause(watch)
            self._running[file] = watch
            if self._holder is None and file.stat().st_size == ASKED:
                self._holder = file
                for other in self._others():
                    _pause(other)
                with file.open("ab") as answer:
                    answer.write(b".")
        for _ in range(_LOOKS if self._holder == file else 0):
            if file.stat().st_size != GRANTED:
                self._end_turn(file)
                return
            time.sleep(_BETWEEN_LOOKS)

    def _end_turn(self, file: Path) -> None:
        with self._lock:
            if self._holder == file:
                for other in self._others():
                    signal_group(other.leader, signal.SIGCONT)
                    other.clock.resume()
                self._holder = None

    def _others(self) -> list[Watch]:
        return [watch for file, watch in self._running.items() if file != self._holder]


def _pause(watch: Watch) -> None:
    watch.clock.pause()
    signal_group(watch.leader, signal.SIGSTOP)
