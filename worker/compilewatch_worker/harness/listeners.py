"""Notices what a script does between and around its calls: failed tests, warnings, clocks and variables."""

from __future__ import annotations

import functools
import logging
import os
import re
import sys
import sysconfig
import time
import warnings
from typing import Any, Callable, NoReturn

from . import lanes

_CLOCKS = ("time", "perf_counter", "monotonic", "process_time", "thread_time")
_JUMP_SECONDS = 10_007
_READS_FOR_OTHERS = ("os", "collections.abc", "_collections_abc")
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_TOOLS = re.compile(r"/(_pytest|pluggy|pygments|setuptools|_distutils_hack|compilewatch_worker)/")


def hear_unittest(result: Any, report: Callable[[BaseException], None]) -> None:
    """Report each failure that unittest's runner catches, which would otherwise be only an exit status."""

    def hearing(add: Any) -> Any:
        @functools.wraps(add)
        def heard(*args: Any) -> Any:
            if args[-1]:
                report(args[-1][1])
            return add(*args)

        return heard

    for name in ("addError", "addFailure", "addSubTest"):
        setattr(result.TestResult, name, hearing(getattr(result.TestResult, name)))


def hear_warnings(text: str, report: Callable[[], None]) -> None:
    """Report each warning or log record that contains `text`, even if the script captures it."""
    private: Any = warnings
    show, handle = private._showwarnmsg, logging.Logger.callHandlers

    def show_heard(warning: Any) -> None:
        if text in f"{warning.category.__name__}: {warning.message}":
            report()
        show(warning)

    def handle_heard(logger: logging.Logger, record: logging.LogRecord) -> None:
        handle(logger, record)
        if text in record.getMessage():
            report()

    private._showwarnmsg = show_heard
    logging.Logger.callHandlers = handle_heard  # type: ignore[method-assign, assignment]


def hear_clocks(folder: str, jumps: bool, report: Callable[[], None]) -> None:
    """Report whenever code in `folder` reads a clock. Dynamo knows the real ones, so this is for eager.

    With `jumps`, each such reading inside a call is hours after the last, which shows what depends on it.
    """
    readings = [0]

    def hearing(clock: Any, per_second: int) -> Any:
        def heard() -> Any:
            if not sys._getframe(1).f_code.co_filename.startswith(folder):
                return clock()
            report()
            readings[0] += jumps and lanes.current.lane.depth > 0
            return clock() + readings[0] * _JUMP_SECONDS * per_second

        return heard

    for name in _CLOCKS:
        setattr(time, name, hearing(getattr(time, name), 1))
        setattr(time, f"{name}_ns", hearing(getattr(time, f"{name}_ns"), 10**9))


def hear_variables() -> set[str]:
    """Return a set that gets each unset variable that is asked for, unless by Python itself or by pytest."""
    asked: set[str] = set()

    class Hearing(dict):  # type: ignore[type-arg]
        def __missing__(self, name: bytes) -> NoReturn:
            frame: Any = sys._getframe(1)
            while frame.f_back and frame.f_globals.get("__name__") in _READS_FOR_OTHERS:
                frame = frame.f_back
            if not _is_tooling(frame.f_code.co_filename):
                asked.add(os.fsdecode(name))
            raise KeyError(name)

    private: Any = os
    private.environ._data = private.environb._data = Hearing(private.environ._data)
    return asked


def stop_hearing_variables() -> None:
    """Undo `hear_variables`, which Dynamo must not meet in the code that it traces."""
    private: Any = os
    private.environ._data = private.environb._data = dict(private.environ._data)


def _is_tooling(file: str) -> bool:
    is_standard = file.startswith(("<frozen", _STANDARD_LIBRARY)) and "-packages/" not in file
    return is_standard or bool(_TOOLS.search(file))
