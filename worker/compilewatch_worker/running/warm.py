"""The worker's handle on one build's warm process."""

import contextlib
import itertools
import json
import queue
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock
from pydantic import BaseModel

from compilewatch_common.jobs import Environment
from compilewatch_common.vocabulary import Device
from compilewatch_worker.harness.caches import SHARED_LIST
from compilewatch_worker.oracle.trace import Raised
from compilewatch_worker.running import diagnosis
from compilewatch_worker.system import confinement
from compilewatch_worker.system.machine import InfraError, Machine
from compilewatch_worker.system.processes import kill_group, tethered

_START = Path(__file__).parents[1] / "harness" / "start.py"
_WARM_UP_SECONDS = 900
_WATCH_SECONDS = 0.2


class Facts(BaseModel):
    """What the warm process says about itself."""

    torch: str
    folder: Path
    """Where torch was imported from."""
    sample: str
    """An expression in `x` that compiled correctly."""
    raised: Raised | None
    """What torch raised on a healthy sample before that one."""
    commit: str
    python: str
    vector_bits: int | None
    forks: bool
    """False where a fork of it cannot be trusted, as after CUDA has started."""
    gpu: str | None
    driver: str | None
    packages: dict[str, str]
    paths: list[Path]


class WarmProcess:
    """A process with torch loaded that forks a child for each pass. Threads may share it."""

    def __init__(
        self, process: "subprocess.Popen[bytes]", facts: Facts, cache: Path, machine: Machine
    ) -> None:
        self.facts = facts
        self.cache = cache
        self.build_error = facts.raised.signature if facts.raised else None
        self.environment = Environment(
            **facts.model_dump(include=set(Environment.model_fields)),
            compiler=machine.compiler,
            cpu=machine.cpu,
            vector_isa=machine.vector_isa,
        )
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


@contextlib.contextmanager
def warmed(
    python: Path, device: Device, cache: Path, machine: Machine, passed_on: dict[str, str]
) -> Iterator[WarmProcess]:
    """Start the warm process, reusing what `cache` holds. Raise `InfraError` if it cannot compile."""
    cache.parent.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        log = stack.enter_context(tempfile.TemporaryFile())
        with FileLock(f"{cache}.lock"):
            if not (cache / SHARED_LIST).exists():
                shutil.rmtree(cache, ignore_errors=True)
                cache.mkdir()
            spec = json.dumps({"device": device, "cache": str(cache)})
            variables = confinement.base_variables(python, device) | confinement.folder_variables(cache)
            variables |= passed_on
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
            process = stack.enter_context(
                tethered([python, "-s", _START, "zygote", spec], env=variables, cwd=cache, **pipes)
            )
            deadline = threading.Timer(_WARM_UP_SECONDS, kill_group, [process.pid])
            deadline.daemon = True
            deadline.start()
            assert process.stdout
            greeting = process.stdout.readline()
            deadline.cancel()
        said = json.loads(greeting or "{}")
        if "torch" not in said:
            log.seek(0)
            raised = Raised.model_validate(said["raised"]) if "raised" in said else None
            raise diagnosis.cold_start(said.get("failed"), raised, log.read().decode(errors="replace"))
        facts = Facts.model_validate(said)
        if facts.raised and (error := diagnosis.of_this_machine(facts.raised.traceback)):
            raise error
        if device == "cpu" and facts.vector_bits is not None and facts.vector_bits < machine.vector_bits:
            (cache / SHARED_LIST).unlink()
            raise InfraError(f"this CPU has {machine.vector_isa}, but Inductor's probe did not find it")
        warm = WarmProcess(process, facts, cache, machine)
        stack.callback(warm.close)
        yield warm
