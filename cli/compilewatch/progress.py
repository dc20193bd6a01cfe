"""Shows how long work is going: in lines and, on a terminal, with a bar below them."""

import contextlib
import logging
import sys
from collections.abc import Iterator
from types import SimpleNamespace
from typing import TYPE_CHECKING

from compilewatch.terminal import inert, say
from compilewatch_common.jobs import Job, Progress, Reporter, RunJob

if TYPE_CHECKING:
    import rich.progress


class Display:
    def __init__(self, bar: "rich.progress.Progress | None") -> None:
        self._bar = bar
        self.move(Progress("preparing", ""))

    def show(self, progress: Progress) -> None:
        """Print what a worker has begun, and move the bar."""
        if not progress.done:
            say(progress.text)
        self.move(progress)

    def show_unless_running(self, progress: Progress) -> None:
        """The same, for a command whose own steps are not the worker's tasks."""
        if progress.stage != "running":
            self.show(progress)

    def move(self, progress: Progress) -> None:
        if self._bar and progress.stage in ("preparing", "running"):
            for task in self._bar.task_ids:
                self._bar.remove_task(task)  # A task's total cannot be made unknown again.
            count = f"{progress.done}/{progress.total}" if progress.total else ""
            self._bar.add_task(
                inert(progress.text), total=progress.total, completed=progress.done, count=count
            )

    def following(self, run_job: RunJob) -> RunJob:
        """Have the bar follow each job that is run."""

        def run(job: Job, reporter: Reporter) -> None:
            def progress(progress: Progress) -> None:
                self.move(progress)
                reporter.progress(progress)

            run_job(job, SimpleNamespace(result=reporter.result, progress=progress))

        return run


@contextlib.contextmanager
def displayed() -> Iterator[Display]:
    """Keep a bar at the foot of the terminal, if standard error is one. All other output goes above it."""
    if not sys.stderr.isatty():
        yield Display(None)
        return
    from rich import progress as bars
    from rich.console import Console

    title = bars.TextColumn("{task.description:.60}", markup=False)
    columns = title, bars.BarColumn(), bars.TextColumn("{task.fields[count]}")
    terminal, console = sys.stderr, Console(stderr=True, soft_wrap=True)
    bar = bars.Progress(*columns, console=console, transient=True, redirect_stdout=sys.stdout.isatty())
    with bar, contextlib.ExitStack() as restoring:
        # The bar has replaced `sys.stderr`, and the log's handlers still hold the stream behind it.
        for handler in logging.root.handlers:
            if isinstance(handler, logging.StreamHandler) and handler.stream is terminal:
                handler.setStream(sys.stderr)
                restoring.callback(handler.setStream, terminal)
        yield Display(bar)
