"""The warm processes of a patched torch, each inside a sandbox that it lends to one pass at a time.

A confined process cannot make further sandboxes, so the passes in a cell are kept apart by time. Between two
of them the cell is stopped, its folders are emptied, and it is given up if any process is left over. The
patch runs in it, so nothing that it says is trusted, and files go in and out only by being renamed.
"""

import contextlib
import json
import os
import selectors
import shutil
import signal
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from compilewatch_worker.system.confinement import Watch
from compilewatch_worker.system.machine import InfraError
from compilewatch_worker.system.processes import group_members, signal_group

_WATCH_SECONDS = 0.2
_LONGEST_REPLY = 10**6

Start = Callable[["Cell"], contextlib.AbstractContextManager["subprocess.Popen[bytes]"]]


class Cell:
    """One confined warm process, with the only folders that it can write to."""

    def __init__(self, folder: Path, start: Start) -> None:
        self.cache, self.scratch, self.given = (folder / name for name in ("cache", "scratch", "given"))
        self.folder, self.log = folder, folder / "log"
        for each in (self.cache, self.scratch, self.given):
            each.mkdir()
        self._held = contextlib.ExitStack()
        self._process = self._held.enter_context(start(self))
        self._unread = b""
        self._own: frozenset[int] = frozenset()
        self.is_usable = True

    def warm_up(self, seconds: float, memory: int) -> tuple[dict[str, Any], dict[str, Any]]:
        """Wait for the warm-up. Return what the cell says of its sandbox, and then of the build."""
        watch = Watch(self._process.pid, self.log, self.folder, seconds, memory)
        sandbox, greeting = self._reply(watch)[0], self._reply(watch)[0]
        signal_group(self._process.pid, signal.SIGSTOP)
        self._own = frozenset(group_members(self._process.pid))
        return sandbox, greeting

    def fork(self, request: dict[str, Any], watch: Callable[[int], Watch]) -> tuple[int, str | None]:
        """Run one pass, and return its exit code, and the limit for which it was killed, if any."""
        limits, pipe = watch(self._process.pid), self._process.stdin
        assert pipe
        limits.bystanders, limits.scratch = self._own, self.folder
        signal_group(self._process.pid, signal.SIGCONT)
        # The request can be larger than the pipe, and a patch might never read it.
        threading.Thread(target=_send, args=(os.dup(pipe.fileno()), request), daemon=True).start()
        reply, exceeded = self._reply(limits)
        if reply:
            reply, exceeded = self._reply(limits)
        signal_group(self._process.pid, signal.SIGSTOP)
        code = reply.get("code")
        if not (isinstance(code, int) and self._own.issuperset(group_members(self._process.pid))):
            self.close()
        if exceeded:
            return -signal.SIGKILL, exceeded
        if not isinstance(code, int):
            raise InfraError("the warm process has gone")
        return code, None

    @contextlib.contextmanager
    def holding(self, scratch: Path, given: Path) -> Iterator[None]:
        """Move the contents of these folders into the cell's own for a while."""
        pairs = (scratch, self.scratch), (given, self.given)
        for outer, inner in pairs:
            _move_all(outer, inner)
        try:
            yield
        finally:
            try:
                for outer, inner in pairs:
                    _move_all(inner, outer)
            except OSError:
                self.close()

    def close(self) -> None:
        self.is_usable = False
        self._held.close()

    def kill(self) -> None:
        """End the cell from another thread than the one that is using it."""
        if self.is_usable:
            signal_group(self._process.pid, signal.SIGKILL)

    def _reply(self, watch: Watch) -> tuple[dict[str, Any], str | None]:
        """Read the next reply. It is empty if the cell has ended, talks nonsense, or exceeds a limit."""
        assert self._process.stdout
        with selectors.DefaultSelector() as waiting:
            waiting.register(self._process.stdout, selectors.EVENT_READ)
            while b"\n" not in self._unread and len(self._unread) < _LONGEST_REPLY:
                if not waiting.select(_WATCH_SECONDS):
                    if exceeded := watch.exceeded():
                        return {}, exceeded
                elif received := os.read(self._process.stdout.fileno(), _LONGEST_REPLY):
                    self._unread += received
                else:
                    break
        line, _, self._unread = self._unread.partition(b"\n")
        with contextlib.suppress(ValueError, TypeError, RecursionError):
            return dict(json.loads(line)), None
        return {}, None


class Cells:
    """As many cells as passes run side by side. Threads may share it."""

    def __init__(self, folder: Path, start: Start, seconds: float, memory: int, most: int) -> None:
        self.folder = folder
        self._start, self._limits = start, (seconds, memory)
        # A sandbox ends with the thread that started it, so these threads last as long as the cells.
        self._starters = ThreadPoolExecutor(most)
        self._lock = threading.Lock()
        self._all: list[Cell] = []
        self._first: Cell | None = None
        self._idle: list[Future[tuple[Cell, dict[str, Any], dict[str, Any]]]] = []
        self._is_closed = False

    def warm_up(self, count: int) -> tuple[Cell, dict[str, Any], dict[str, Any]]:
        """Start some cells. Return the first, with what it says of its sandbox and of the build."""
        self._idle += [self._starters.submit(self._new) for _ in range(count)]
        self._first, sandbox, greeting = self._idle[0].result()
        return self._first, sandbox, greeting

    @contextlib.contextmanager
    def borrowed(self) -> Iterator[Cell]:
        """Yield a cell for one pass, warming up another if all are in use."""
        with self._lock:
            if self._is_closed:
                raise InfraError("the warm process has gone")
            started = self._idle.pop(0) if self._idle else self._starters.submit(self._new)
        cell, sandbox, greeting = started.result()
        try:
            if not can_fork(sandbox, greeting):
                cell.close()
                raise InfraError("the patched build did not warm up a second time")
            yield cell
        except BaseException:
            cell.close()
            raise
        finally:
            with self._lock:
                if self._is_closed:
                    cell.close()
                elif cell.is_usable:
                    self._idle.append(started)
            if not (cell.is_usable or cell is self._first):  # New interpreters use the first one's cache.
                shutil.rmtree(cell.folder, ignore_errors=True)

    def close(self) -> None:
        """End every cell, and every pass in progress."""
        with self._lock:
            self._is_closed = True
            for cell in self._all:
                cell.kill()
        self._starters.shutdown()
        for started in self._idle:
            if not started.exception():
                started.result()[0].close()

    def _new(self) -> tuple[Cell, dict[str, Any], dict[str, Any]]:
        with self._lock:
            if self._is_closed:
                raise InfraError("the warm process has gone")
            cell = Cell(Path(tempfile.mkdtemp(dir=self.folder)), self._start)
            self._all.append(cell)
        return cell, *cell.warm_up(*self._limits)


def can_fork(sandbox: dict[str, Any], greeting: dict[str, Any]) -> bool:
    """Say whether a cell can serve passes. Only a whole sandbox keeps them from the warm process."""
    return bool(sandbox.get("own_pids") and not sandbox["gaps"] and greeting.get("forks"))


def _send(pipe: int, request: dict[str, Any]) -> None:
    with contextlib.suppress(OSError), open(pipe, "wb") as file:
        file.write(json.dumps(request | {"id": 0}).encode() + b"\n")


def _move_all(source: Path, target: Path) -> None:
    for path in source.iterdir():
        path.rename(target / path.name)
