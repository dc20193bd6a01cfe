"""Asks the worker for the GPU alone. `system/gpu_turns.py` is the other side."""

from __future__ import annotations

import contextlib
import os
import time
from typing import Iterator

ASKED, GRANTED = 1, 2
"""The size of the pass's file `turn` in each of these states."""


@contextlib.contextmanager
def gpu_alone(file: int) -> Iterator[None]:
    """Wait until the other passes have been paused, and let them go on afterwards."""
    os.write(file, b".")
    while os.fstat(file).st_size == ASKED:
        time.sleep(0.005)
    try:
        yield
    finally:
        os.write(file, b".")
