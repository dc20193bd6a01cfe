"""Errors whose message is meant for the person at the terminal."""


class CompilewatchError(Exception):
    """Something the user can act on. Shown as one message, without a traceback."""


class BadFile(CompilewatchError):
    """A file that cannot be used, named with its line and cause."""

    def __init__(self, source: object, line: int | None, cause: str) -> None:
        super().__init__(f"{source}:{line}: {cause}" if line else f"{source}: {cause}")
        self.line = line
        self.cause = cause
