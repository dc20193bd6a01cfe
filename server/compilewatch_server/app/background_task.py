"""Slow work that the planner wants done, but must not wait long for."""

import threading
from collections.abc import Callable


class BackgroundTask:
    def __init__(self, action: Callable[[], None]) -> None:
        self._action = action
        self._changed = threading.Condition()
        self._asked = self._done = 0

    def ask(self, patience: float) -> bool:
        """Ask for the action, and return whether a new call of it ended within `patience` seconds."""
        with self._changed:
            self._asked = mine = self._asked + 1
            self._changed.notify_all()
            return self._changed.wait_for(lambda: self._done >= mine, patience)

    def step(self) -> float:
        """Run the action once if it is asked for within a second."""
        with self._changed:
            if not self._changed.wait_for(lambda: self._asked > self._done, 1):
                return 0
            asked = self._asked
        self._action()
        with self._changed:
            self._done = asked
            self._changed.notify_all()
        return 0
