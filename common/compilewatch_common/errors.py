"""Errors whose message is meant for the person at the terminal."""

import math
from datetime import timedelta
from pathlib import PurePath


class CompilewatchError(Exception):
    """Something the user can act on. Shown as one message, without a traceback."""


class NotFound(CompilewatchError):
    """What was asked for does not exist."""


class Withheld(CompilewatchError):
    """What was asked for may be read only with a token."""


class Conflict(CompilewatchError):
    """What was asked for cannot be done to the thing as it now stands."""


class LimitReached(CompilewatchError):
    """Someone has had their share for now. The message ends by saying how long to wait."""

    def __init__(self, message: str, wait: timedelta) -> None:
        minutes = max(1, math.ceil(wait.total_seconds() / 60))
        super().__init__(f"{message}; try again in {minutes} minute{'s' * (minutes > 1)}")
        self.wait = wait


class BadFile(CompilewatchError):
    """A file that cannot be used, named with its line and cause."""

    def __init__(self, source: object, line: int | None, cause: str) -> None:
        super().__init__(f"{source}:{line}: {cause}" if line else f"{source}: {cause}")
        self.brief = f"{PurePath(str(source)).name}{f':{line}' if line else ''}: {cause}"
        """Without the folder, for pages that anyone can read."""
        self.line = line
        self.cause = cause
