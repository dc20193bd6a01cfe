"""Asks a build's long-lived process to fork, and watches each child until it has ended."""

import contextlib
import itertools
import json
import queue
import subprocess
import threading
from collections.abc import Callable
from typing import Any

from compilewatch_worker.system import confinement
from compilewatch_worker.system.machine import InfraError
from compilewatch_worker.system.processes import kill_group

_WATCH_SECONDS = 0.2


class Forker:
    """The worker's end of the pipes to that process. Threads may share it."""

    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        self._process = process
        self._numbers = itertools.count()
        self._lock = threading.Lock()
        self._waiting: dict[int, queue.SimpleQueue[dict[str, int]]] = {}
        self._alive = True
        self._reader = threading.Thread(target=self._read_replies, daemon=True)
        self._reader.start()

    def fork(
        self, request: dict[str, Any], watch: Callable[[int], confinement.Watch]
    ) -> tuple[int, str | None]:
        """Run one pass, and return its exit code, and the limit for which it was killed, if any."""
        replies: queue.SimpleQueue[dict[str, int]] = queue.SimpleQueue()
        with self._lock:
            if not self._alive:
                raise InfraError("the warm process has gone")
            number = next(self._numbers)
            self._waiting[number] = replies
            assert self._process.stdin
            with contextlib.suppress(BrokenPipeError):
                self._process.stdin.write(json.dumps(request | {"id": number}).encode() + b"\n")
                self._process.stdin.flush()
        reply = replies.get()
        exceeded = None
        if "pid" in reply:
            limits = watch(reply["pid"])
            while "pid" in reply:
                try:
                    reply = replies.get(timeout=_WATCH_SECONDS)
                except queue.Empty:
                    if exceeded := exceeded or limits.exceeded():
                        kill_group(limits.leader)
            if not reply:
                kill_group(limits.leader)
        del self._waiting[number]
        if not reply:
            raise InfraError("the warm process has gone")
        return reply["code"], exceeded

    def close(self) -> None:
        """End the process and every run in progress."""
        with self._lock, contextlib.suppress(BrokenPipeError):
            self._alive = False
            assert self._process.stdin
            self._process.stdin.close()
        self._reader.join(timeout=10)

    def _read_replies(self) -> None:
        assert self._process.stdout
        for line in self._process.stdout:
            reply = json.loads(line)
            self._waiting[reply["id"]].put(reply)
        with self._lock:
            self._alive = False
            for replies in list(self._waiting.values()):
                replies.put({})
