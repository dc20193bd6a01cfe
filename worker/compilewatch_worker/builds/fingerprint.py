"""Notices any change to the torch in someone else's environment, without importing it."""

import contextlib
import hashlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path


def fingerprint(python: Path, packages: Path, variables: Mapping[str, str]) -> str:
    """Digest an interpreter, its variables, every file of its torch, and the names of the packages beside it.

    A file counts by its size and its times. The kernel sets one of those itself on every write.
    """
    beside = sorted(path.name for path in packages.glob("*.dist-info"))
    files = [_state(str(python)), *_states_under(str(packages / "torch"), set())]
    return hashlib.sha256(repr((sorted(variables.items()), beside, files)).encode()).hexdigest()[:16]


def _states_under(folder: str, seen: set[str]) -> Iterator[tuple[object, ...]]:
    """Describe the files in a folder. A development checkout has links to folders, which may form a loop."""
    with contextlib.suppress(OSError):
        for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
            if not entry.is_dir():
                yield _state(entry.path)
            elif entry.name != "__pycache__":
                real = os.path.realpath(entry) if entry.is_symlink() else entry.path
                if real not in seen:
                    seen.add(real)
                    yield from _states_under(real, seen)


def _state(path: str) -> tuple[object, ...]:
    try:
        status = os.stat(path)  # noqa: PTH116 - There are over ten thousand, and making a Path takes longer.
    except OSError:
        return (path,)
    return path, status.st_size, status.st_mtime_ns, status.st_ctime_ns
