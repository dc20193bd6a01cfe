"""Slow work that the planner wants done, but must not wait long for."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Generic, TypeVar

T = TypeVar("T")


class Errand(Generic[T]):
    """Runs an action once, in a thread that the process does not wait for when it exits."""

    def __init__(self, name: str, action: Callable[[], T]) -> None:
        self._future = Future[T]()
        threading.Thread(target=self._run, args=(action,), name=name, daemon=True).start()

    def wait(self, until: float) -> bool:
        """Wait until the monotonic clock says `until`, and return whether the action has ended."""
        seconds = min(max(0, until - time.monotonic()), threading.TIMEOUT_MAX)
        return bool(wait([self._future], seconds).done)

    def result(self) -> T:
        """Return what the action returned, or raise what it raised."""
        return self._future.result()

    def _run(self, action: Callable[[], T]) -> None:
        try:
            self._future.set_result(action())
        except BaseException as error:
            self._future.set_exception(error)


class Background:
    """Runs an action in a thread when asked, and sets `wake` if it ends after the asker has moved on."""

    def __init__(self, action: Callable[[], None], wake: threading.Event) -> None:
        self._action, self._wake = action, wake
        self._changed = threading.Condition()
        self._asked = self._done = 0
        self._is_late = False
        self._error: Exception | None = None

    @property
    def is_busy(self) -> bool:
        return self._done < self._asked

    def ask(self, patience: float) -> bool:
        """Ask for the action, and return whether a new call of it ended within `patience` seconds.

        What the action raised is raised here, by this call or the next.
        """
        with self._changed:
            if self._error is None:
                if not self.is_busy:
                    threading.Thread(target=self._run, daemon=True).start()
                self._asked += 1
                self._is_late = not self._changed.wait_for(lambda: not self.is_busy, patience)
            error, self._error = self._error, None
            if error:
                raise error
            return not self._is_late

    def _run(self) -> None:
        while True:
            with self._changed:
                asked = self._asked
            error = None
            try:
                self._action()
            except Exception as raised:
                error = raised
            with self._changed:
                self._done, self._error = self._asked if error else asked, error
                if not self.is_busy:
                    self._changed.notify_all()
                    if self._is_late:
                        self._wake.set()
                    return
