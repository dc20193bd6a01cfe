"""Gives torch the same number of threads on every machine, so that parallel kernels are generated and run."""

from __future__ import annotations

import contextlib
import os
import threading
from typing import Any


def start(torch: Any) -> None:
    """Use as many threads as the run's variables say. Left alone, torch uses at most one for each core."""
    with contextlib.suppress(KeyError, ValueError, RuntimeError):
        torch.set_num_threads(int(os.environ.get("MKL_NUM_THREADS") or os.environ["OMP_NUM_THREADS"]))
    at_rest, has_pool = _native_threads(), False

    def before_fork() -> None:
        nonlocal has_pool
        has_pool = not 0 <= _native_threads() <= at_rest

    def after_fork() -> None:
        nonlocal at_rest
        if has_pool:  # OpenMP would wait for ever for the threads that a fork leaves behind.
            torch.set_num_threads(1)
        at_rest = _native_threads()

    os.register_at_fork(before=before_fork, after_in_child=after_fork)


def _native_threads() -> int:
    """Count the threads that Python did not start. Return a negative number if that cannot be known."""
    with contextlib.suppress(OSError):
        return len(os.listdir("/proc/self/task")) - threading.active_count()  # noqa: PTH208
    return -1
