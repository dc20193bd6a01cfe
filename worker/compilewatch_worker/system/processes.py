"""Child processes that cannot outlive this one, even when it is killed with SIGKILL."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Iterator, Sequence
from typing import Any

import psutil

_tethered: set[int] = set()
"""The process ids of the tethered commands that are running."""


@contextlib.contextmanager
def tethered(command: Sequence[object], **options: Any) -> Iterator["subprocess.Popen[bytes]"]:
    """Start `command` in a process group of its own, which dies when the block ends or we do.

    A shell holds the other end of a pipe from us, and kills the group when the pipe closes. If that is
    because we died, it first allows the command a second to end its own children.
    """
    with subprocess.Popen([str(part) for part in command], start_new_session=True, **options) as process:
        script = 'read line; sleep 1; kill -s KILL -- "-$0"'
        quiet: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(
            ["/bin/sh", "-c", script, str(process.pid)],
            stdin=subprocess.PIPE,
            start_new_session=True,
            **quiet,
        ) as guard:
            try:
                _tethered.add(process.pid)
                yield process
            finally:
                _tethered.discard(process.pid)
                kill_group(process.pid)
                guard.kill()


def kill_tethered() -> None:
    """Kill every tethered command, with all that it has started."""
    for pid in _tethered.copy():
        kill_tree(pid)


def kill_tree(pid: int) -> list[psutil.Process]:
    """Kill a process, its descendants and the groups that they lead, and return those that were found."""
    try:
        root = psutil.Process(pid)
        found = [root, *root.children(recursive=True)]
    except psutil.NoSuchProcess:
        return []
    for process in found:
        with contextlib.suppress(psutil.Error, OSError):
            if os.getpgid(process.pid) == process.pid:
                kill_group(process.pid)
            process.kill()
    return found


def group_members(leader: int) -> list[int]:
    members = []
    for pid in psutil.pids():
        with contextlib.suppress(OSError):
            if os.getpgid(pid) == leader:
                members.append(pid)
    return members


def signal_group(leader: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(leader, number)


def kill_group(leader: int) -> None:
    signal_group(leader, signal.SIGKILL)
