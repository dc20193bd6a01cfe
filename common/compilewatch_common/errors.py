"""Errors whose message is meant for the person at the terminal."""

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
    """Someone has had their share for now."""

    def __init__(self, message: str, wait: timedelta) -> None:
        super().__init__(message)
        self.wait = wait


class BadFile(CompilewatchError):
    """A file that cannot be used, named with its line and cause."""

    def __init__(self, source: object, line: int | None, cause: str) -> None:
        super().__init__(f"{source}:{line}: {cause}" if line else f"{source}: {cause}")
        self.brief = f"{PurePath(str(source)).name}{f':{line}' if line else ''}: {cause}"
        """Without the folder, for pages that anyone can read."""
        self.line = line
        self.cause = cause
