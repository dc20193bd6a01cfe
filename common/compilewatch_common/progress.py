"""What a worker says while it works."""

from collections.abc import Callable
from typing import Literal, NamedTuple


class Progress(NamedTuple):
    stage: Literal["preparing", "running", "warning", "failed"]
    """It is installing or warming up a build, running tasks, warning of something, or giving a build up."""
    text: str
    """A sentence for people."""
    done: int = 0
    total: int | None = None
    """How many steps the work has, where that is known."""


OnProgress = Callable[[Progress], None]
