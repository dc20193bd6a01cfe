"""The warm process: it has compiled once, and forks one child per request.

Requests arrive on standard input and replies leave on standard output, one JSON object a line. When
standard input closes, as it does when the worker dies, every child's process group is killed.

With a `sandbox` in its spec it is a cell: it is confined before it imports torch, and its children share
that sandbox, one at a time.
"""

from __future__ import annotations

import contextlib
import faulthandler
import gc
import json
import os
import select
import signal
import sys
import traceback
from pathlib import Path
from typing import Any, Callable, NoReturn

from . import caches, execute, sandbox, warmup
from .forking import result_in_child
from .namespaces import SHARED_MEMORY
from .recording import Recorder, describe_exception


def main(spec: dict[str, Any]) -> None:
    replies = os.dup(1)
    os.dup2(2, 1)

    def reply(**message: Any) -> None:
        with contextlib.suppress(BrokenPipeError):
            os.write(replies, json.dumps(message).encode() + b"\n")

    faulthandler.enable()
    gc.disable()  # Importing torch makes a million objects that all stay.
    cell = _become_cell(spec, reply) if spec["sandbox"] else None
    if not spec["imports_torch"]:
        greeting = warmup.surroundings(warmup.installed_packages())
    elif spec["device"] == "cuda":
        # CUDA cannot be used in a fork of a process that has started it.
        greeting = result_in_child(lambda: _warm_up(spec), {})
        if "paths" in greeting:
            greeting["forks"] = warmup.load_without_cuda()
    else:
        greeting = _warm_up(spec)
    caches.forget_folders()
    gc.freeze()  # Collections in a child would otherwise copy every page.
    gc.enable()
    reply(**greeting)
    if "paths" not in greeting:
        os._exit(1)

    wake_read, wake_write = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wake_write)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    children: dict[int, int] = {}
    pending = b""
    support = cell
    while True:
        readable = select.select([0, wake_read], [], [])[0]
        if wake_read in readable:
            os.read(wake_read, 4096)
        for pid in list(children):
            # Not reaped until its group is dead, so that the group's number cannot be reused first.
            if os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                _kill_group(pid)
                status = os.waitpid(pid, 0)[1]
                code = -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
                reply(id=children.pop(pid), code=code)
        if 0 in readable:
            received = os.read(0, 1 << 16)
            if not received:
                break
            *lines, pending = (pending + received).split(b"\n")
            for line in lines:
                request = json.loads(line)
                support = support or sandbox.find_support(request["sandbox"])
                pid = os.fork()
                if pid == 0:
                    _become_run(request, support, bool(cell), (replies, wake_read, wake_write))
                children[pid] = request["id"]
                reply(id=request["id"], pid=pid)
    for pid in children:
        _kill_group(pid)
    os._exit(0)


def _become_cell(spec: dict[str, Any], reply: Callable[..., None]) -> sandbox.Support:
    support = sandbox.find_support(spec["sandbox"])
    gaps = sandbox.enter(spec["sandbox"], support)
    reply(gaps=gaps, own_pids=support.own_pids)
    if gaps and spec["sandbox"]["required"]:
        os._exit(1)
    os.environ["TMPDIR"] = spec["cache"]
    return support


def _warm_up(spec: dict[str, Any]) -> dict[str, Any]:
    """Return the build's facts, or which part failed and how."""
    try:
        return warmup.warm_up(spec["device"], Path(spec["cache"]), spec["store"])
    except warmup.StepFailed as failure:
        return {"failed": failure.step, "raised": describe_exception(failure.error, "")}
    except Exception as error:
        return {"failed": "harness", "raised": describe_exception(error, "")}


def _kill_group(pid: int) -> None:
    for kill in (os.kill, os.killpg):
        with contextlib.suppress(ProcessLookupError):
            kill(pid, signal.SIGKILL)


def _become_run(
    request: dict[str, Any], support: sandbox.Support, in_cell: bool, private: tuple[int, ...]
) -> NoReturn:
    try:
        os.setsid()
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        for descriptor in private:
            os.close(descriptor)
        run = request["run"]
        # The records lie outside the scratch folder, so a script cannot swap them for links.
        files = {name: os.open(path, os.O_RDWR | os.O_APPEND) for name, path in request["records"].items()}
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(files["log"], 1)
        os.dup2(files["log"], 2)
        os.chdir(run["scratch"])
        os.environ.update(request["env"])
        if in_cell:
            sandbox.narrow(request["sandbox"]["write"], support)
            os.environ["TMPDIR"] = str(SHARED_MEMORY)
        gaps = [] if in_cell else sandbox.enter(request["sandbox"], support)
        Recorder(files).emit("sandbox", gaps=gaps, not_private=support.not_private)
        if gaps and request["sandbox"]["required"]:
            os._exit(1)
        caches.seed(Path(run["warm_cache"]))
        run["files"] = files
        if request["fresh"]:
            for descriptor in files.values():
                os.set_inheritable(descriptor, True)
            start = str(Path(__file__).with_name("start.py"))
            os.execv(sys.executable, [sys.executable, "-s", start, "execute", json.dumps(run)])
        caches.leave_warm_cache()
        execute.main(run)
    except BaseException:
        traceback.print_exc()
    os._exit(1)
