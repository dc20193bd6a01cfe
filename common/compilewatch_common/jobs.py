"""A job: the tasks that one worker is given at a time, all on one target."""

from collections.abc import Callable
from typing import Protocol

from compilewatch_common.messages import Id, Message
from compilewatch_common.progress import Progress
from compilewatch_common.targets import Target
from compilewatch_common.tasks import Result, Task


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
