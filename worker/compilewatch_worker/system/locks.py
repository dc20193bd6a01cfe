"""Shared and exclusive locks that the kernel drops when their process dies."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def locked(path: Path, mode: int) -> Iterator[None]:
    """Hold `flock` on a folder, or on a `.lock` file, which is made if need be."""
    descriptor = os.open(path, os.O_RDONLY | (os.O_CREAT if path.suffix == ".lock" else 0), 0o666)
    try:
        fcntl.flock(descriptor, mode)
        yield
    finally:
        os.close(descriptor)
