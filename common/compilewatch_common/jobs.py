"""A job, which is the tasks that one worker is given at a time, and what the worker reports of it."""

from collections.abc import Callable
from typing import Literal, NamedTuple, Protocol

from compilewatch_common.messages import Id, Message
from compilewatch_common.targets import Target
from compilewatch_common.tasks import Result, Task


class Progress(NamedTuple):
    stage: Literal["preparing", "running", "warning", "failed"]
    """It is installing or warming up a build, running tasks, warning of something, or giving a build up."""
    text: str
    """A sentence for people."""
    done: int = 0
    total: int | None = None
    """How many steps the work has, where that is known."""


OnProgress = Callable[[Progress], None]


class Job(Message):
    id: Id
    target: Target
    tasks: list[Task]
    projects: dict[str, str] = {}
    """By the `suite` key of some tasks' bugs, the project's archive in base64."""


class Reporter(Protocol):
    """Where a worker sends its results and progress."""

    def result(self, task: Task, result: Result) -> None: ...
    def progress(self, progress: Progress) -> None: ...


RunJob = Callable[[Job, Reporter], None]
