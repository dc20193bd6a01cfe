"""Names each thread and process of a script, so that its calls can be paired between passes.

A lane is one thread of one process. It is named by the order in which its parent started it, as in
`process 2, thread 1, `, which unlike a process id is the same in every pass. The main lane's name is empty.
"""

from __future__ import annotations

import collections
import functools
import os
import random
import threading
from pathlib import Path
from typing import Any, Callable

Report = Callable[[BaseException], None]

_JOIN = "import runpy; runpy.run_path(start)['load']('execute').join(run, files, lane)"


class Lane:
    def __init__(self, name: str = "", is_thread: bool = False) -> None:
        self.name, self.is_thread = name, is_thread
        self.depth = 0
        """Above zero inside an observed call, where nothing more is observed."""
        self.is_making = False
        """Whether an export or the like is under way. That is real in every pass."""
        self.is_in_backward = False
        self.way = ""
        """The way of compiling of the observed call that is under way."""
        self.is_adrift = False
        """Whether the script has gone on past a statement that failed, so that its state may be off."""
        self.calls: collections.Counter[str] = collections.Counter()
        self._children: collections.Counter[str] = collections.Counter()

    def name_child(self, kind: str) -> str:
        # What a compiler starts must not shift the numbers of what the script starts.
        kind = f"inner {kind}" if self.depth else kind
        self._children[kind] += 1
        return f"{self.name}{kind} {self._children[kind]}, "


class _Current(threading.local):
    """Plain attribute access, so that Dynamo finds no frame of ours to trace."""

    lane = Lane()
    """Threads that Python did not start, such as autograd's, act for the main lane."""
    forking = ""


current = _Current()


def enter_process(name: str) -> None:
    """Make this process's first thread the lane `name`."""
    _Current.lane = current.lane = Lane(name)


def has_company() -> bool:
    """Say whether another thread of the script may be changing shared state."""
    me = threading.current_thread()
    return current.lane.is_thread or any(not each.daemon for each in threading.enumerate() if each is not me)


def follow_threads_and_forks(report: Report) -> None:
    """Give each new thread and forked child a lane, and report the exception that ends a thread."""
    start = threading.Thread.start

    @functools.wraps(start)
    def start_in_a_lane(thread: Any) -> None:
        thread.run = _reporting(thread.run, report, Lane(current.lane.name_child("thread"), is_thread=True))
        start(thread)

    def before_fork() -> None:
        current.forking = current.lane.name_child("process")

    def after_fork() -> None:
        enter_process(current.forking)
        random.seed(current.forking)  # Python has just seeded it from the system.

    threading.Thread.start = start_in_a_lane  # type: ignore[method-assign, assignment]
    os.register_at_fork(before=before_fork, after_in_child=after_fork)


def follow_processes(process: Any, report: Report) -> None:
    """Report the exception that ends a child of `multiprocessing`."""
    bootstrap = process.BaseProcess._bootstrap

    def bootstrap_reporting(child: Any, *args: Any, **kwargs: Any) -> Any:
        child.run = _reporting(child.run, report)
        return bootstrap(child, *args, **kwargs)

    process.BaseProcess._bootstrap = bootstrap_reporting


def follow_spawns(spawn: Any, run: dict[str, Any]) -> None:
    """Have each new interpreter that `multiprocessing` starts join this pass before it imports the script."""
    prepare = spawn.get_preparation_data

    class Joining:
        def __reduce__(self) -> Any:
            files = {name: spawn.reduction.DupFd(number) for name, number in run["files"].items()}
            start, lane = str(Path(__file__).with_name("start.py")), current.lane.name_child("process")
            return exec, (_JOIN, {"start": start, "run": run, "files": files, "lane": lane})

    # The child unpickles this first of all.
    spawn.get_preparation_data = lambda name: {**prepare(name), "compilewatch": Joining()}


def _reporting(run: Callable[[], None], report: Report, lane: Lane | None = None) -> Callable[[], None]:
    def reporting_run() -> None:
        current.lane = lane or current.lane
        try:
            run()
        except SystemExit as stop:
            if stop.code:
                report(stop.__context__ or stop)  # torch's launcher catches the exception, and exits.
            raise
        except Exception as error:
            report(error)
            raise

    return reporting_run
