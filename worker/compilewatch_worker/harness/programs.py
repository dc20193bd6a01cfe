"""Invites the Python programs that a script starts, as with `subprocess`, to join its pass."""

from __future__ import annotations

import functools
import itertools
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any, Callable, Mapping

from . import lanes
from .recording import Recorder, describe_exception, script_frames

_JOINING = str(Path(__file__).with_name("joining"))
_MAY_BE_PYTHON = re.compile(r"(^|[\s/])(python[\d.]*|torchrun|pytest|\S+\.py)['\"]?(\s|$)")
_IN_THE_COMPILER = re.compile(r"torch\.(_inductor|_dynamo\.repro|utils\.cpp_extension)")


def follow(run: dict[str, Any], recorder: Recorder) -> None:
    """Replace the ways to start a program with ones that hand it an invitation and the pass's files."""
    start, system, execve = subprocess.Popen.__init__, os.system, os.execve

    def invitation(command: Any, given: Mapping[Any, Any] | None) -> dict[str, str] | None:
        """Return the variables with which a program joins, or None if it is no Python of the script's."""
        words = [command] if isinstance(command, (str, bytes, os.PathLike)) else command
        if not _MAY_BE_PYTHON.search(" ".join(map(os.fsdecode, words))) or _is_for_the_compiler():
            return None
        for descriptor in run["files"].values():
            os.set_inheritable(descriptor, True)
        given = os.environ if given is None else given
        variables = {os.fsdecode(name): os.fsdecode(value) for name, value in given.items()}
        lane = lanes.current.lane.name_child("process")
        recorder.emit("invited", lane=lane)
        details = {"run": {**run, "started_at": script_lines(run)}, "lane": lane, "prefix": sys.prefix}
        paths = [_JOINING, *(each for each in variables.get("PYTHONPATH", "").split(":") if each != _JOINING)]
        return {
            **variables,
            "COMPILEWATCH_JOIN": json.dumps(details),
            "PYTHONPATH": ":".join(filter(None, paths)),
        }

    def report_status(code: int, lines: list[int]) -> None:
        if code:
            raised = describe_exception(SystemExit(f"a program that it started ended with {code}"), "")
            recorder.emit("failed", raised={**raised, "lines": lines[::-1]})

    @functools.wraps(start)
    def start_invited(process: Any, args: Any, *more: Any, **options: Any) -> None:
        variables = invitation(args, options.get("env")) if isinstance(args, (str, list, tuple)) else None
        if variables:
            kept = (*options.get("pass_fds", ()), *run["files"].values())
            options.update(env=variables, pass_fds=kept, close_fds=True)
            _on_exit(process, functools.partial(report_status, lines=script_lines(run)))
        start(process, args, *more, **options)

    @functools.wraps(system)
    def system_invited(command: Any) -> int:
        variables = invitation(command, None)
        if variables is None:
            return system(command)
        shell = os.posix_spawn("/bin/sh", ["sh", "-c", command], variables)
        status = os.waitpid(shell, 0)[1]
        report_status(status >> 8 or -status, script_lines(run))
        return status

    subprocess.Popen.__init__ = start_invited  # type: ignore[method-assign, assignment]
    os.system = system_invited
    os.execve = lambda path, argv, env: execve(path, argv, invitation(argv, env) or env)
    os.execv = lambda path, argv: os.execve(path, argv, os.environ)


def script_lines(run: dict[str, Any]) -> list[int]:
    """List the script's lines on the stack, innermost first, or else those that started this program."""
    return [frame.f_lineno for frame in script_frames(run["script"])] or run["started_at"]


def own_lane(invitation: dict[str, Any]) -> str:
    """Name this program's lane. A shell may start several programs with one invitation."""
    lane: str = invitation["lane"]
    for number in itertools.count(1):
        name = lane if number == 1 else f"{lane[:-2]}.{number}, "
        try:
            Path(invitation["run"]["scratch"], ".programs", name).mkdir(parents=True)
        except FileExistsError:
            continue
        break
    return name


def _on_exit(process: Any, report: Callable[[int], None]) -> None:
    handle = type(process)._handle_exitstatus

    def handle_and_report(*args: Any, **kwargs: Any) -> None:
        del process._handle_exitstatus
        handle(process, *args, **kwargs)
        report(process.returncode)

    process._handle_exitstatus = handle_and_report


def _is_for_the_compiler() -> bool:
    frame: Any = sys._getframe()
    while frame and not _IN_THE_COMPILER.match(frame.f_globals.get("__name__", "")):
        frame = frame.f_back
    return bool(lanes.current.lane.depth or frame)
