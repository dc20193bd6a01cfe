"""Notices what a script does between and around its calls: failed tests, warnings and reading the clock."""

from __future__ import annotations

import functools
import logging
import sys
import time
import warnings
from typing import Any, Callable

_CLOCKS = ("time", "perf_counter", "monotonic", "process_time", "thread_time")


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


def hear_clocks(folder: str, report: Callable[[], None]) -> None:
    """Report whenever code in `folder` reads a clock. Dynamo knows the real ones, so this is for eager."""

    def hearing(clock: Any) -> Any:
        def heard() -> Any:
            if sys._getframe(1).f_code.co_filename.startswith(folder):
                report()
            return clock()

        return heard

    for name in (*_CLOCKS, *(f"{clock}_ns" for clock in _CLOCKS)):
        setattr(time, name, hearing(getattr(time, name)))
