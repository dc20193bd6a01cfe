"""Holds a command to a time limit, whatever its threads and processes are in the middle of."""

import contextlib
import logging
import math
import os
import sys
import threading
import time
from typing import NoReturn, Self

import psutil
from rich.console import Console

from compilewatch_worker.system.processes import kill_tree

log = logging.getLogger(__name__)

_EXIT_SECONDS = 1.5
"""For killing what is left, and for the part of the start-up that no clock of ours saw."""
_SHORTEST_ENDING, _LONGEST_ENDING = 5, 90
"""A tenth of the time, within these seconds, is kept for assessing the last results and sending alerts."""
_DYING_SECONDS = 0.5


class TimeLimit:
    """Ends the process if its block is still running when the time is up. Times are the monotonic clock's."""

    def __init__(self, started_at: float, seconds: float | None) -> None:
        self.ends_at = self.work_ends_at = math.inf
        if seconds:
            self.ends_at = started_at + seconds - _EXIT_SECONDS
            self.work_ends_at = self.ends_at - min(max(seconds / 10, _SHORTEST_ENDING), _LONGEST_ENDING)
        self._status, self._words = 1, "The time ran out before the sweep could take stock. Give it longer."
        # A shell may have left us children of its own, such as the `tee` that reads our output.
        self._inherited = psutil.Process().children()
        self._timer = threading.Timer(min(self.seconds_left, threading.TIMEOUT_MAX), self._expire)
        self._timer.daemon = True

    def __enter__(self) -> Self:
        self._timer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._timer.cancel()

    @property
    def seconds_left(self) -> float:
        return self.ends_at - time.monotonic()

    def if_time_runs_out(self, status: int, words: str) -> None:
        """Choose the exit status and the last words, should the time run out from now on."""
        self._status, self._words = status, words

    def exit(self, status: int) -> NoReturn:
        """Kill the processes that we started and exit, without waiting for any thread.

        What is on disk is then as after `kill -9`, which installs, locks and the database survive.
        """
        try:
            if (terminal := sys.__stderr__) and terminal.isatty():
                Console(file=terminal).show_cursor()  # The progress bar hid it.
            children = (child for child in psutil.Process().children() if child not in self._inherited)
            logging.disable()  # A thread would report the deaths as failures.
            _wait_for([process for child in children for process in kill_tree(child.pid)])
        finally:
            os._exit(status)

    def _expire(self) -> None:
        if self._words:
            log.warning("%s", self._words)
        self.exit(self._status)


def _wait_for(killed: list[psutil.Process]) -> None:
    """Wait a moment for killed processes to die. They need not have been reaped."""
    limit = time.monotonic() + _DYING_SECONDS
    for process in killed:
        with contextlib.suppress(psutil.Error):
            while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < limit:
                time.sleep(0.005)
