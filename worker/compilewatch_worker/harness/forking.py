"""Runs a step in a child process, so that this one keeps no trace of it."""

from __future__ import annotations

import contextlib
import json
import os
from typing import Any, Callable, Collection

_MOST_DESCRIPTORS = 1024


def result_in_child(
    step: Callable[[], Any], if_it_dies: Any, open_files: Collection[int] | None = None
) -> Any:
    """Return what `step` returns in a fork, as JSON carries it, once that fork has ended.

    If `open_files` are given, the fork can use no others, whose position it would move for this process too.
    """
    reading, writing = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            if open_files is not None:
                _disconnect_all_but({writing, *open_files})
            with os.fdopen(writing, "w") as pipe:
                print(json.dumps(step()), file=pipe)
        finally:
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading) as pipe:
        line = pipe.readline()
    os.waitpid(child, 0)
    return json.loads(line) if line.endswith("\n") else if_it_dies


def _disconnect_all_but(kept: Collection[int]) -> None:
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in range(_MOST_DESCRIPTORS):
        with contextlib.suppress(OSError):
            if descriptor not in kept and os.fstat(descriptor):
                os.dup2(nowhere, descriptor)
