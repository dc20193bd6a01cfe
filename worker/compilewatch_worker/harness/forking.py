"""Runs a step in a child process, so that this one keeps no trace of it."""

from __future__ import annotations

import json
import os
from typing import Any, Callable


def result_in_child(step: Callable[[], Any], if_it_dies: Any) -> Any:
    """Return what `step` returns in a fork, as JSON carries it, once that fork has ended."""
    reading, writing = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            with os.fdopen(writing, "w") as pipe:
                print(json.dumps(step()), file=pipe)
        finally:
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading) as pipe:
        line = pipe.readline()
    os.waitpid(child, 0)
    return json.loads(line) if line else if_it_dies
