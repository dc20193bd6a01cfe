"""Compiled C++ kernels, kept apart for each revision of a bug, so that a script can mislead only itself."""

import contextlib
import hashlib
import re
import shutil
import stat
import tempfile
from dataclasses import dataclass
from pathlib import Path

from compilewatch_worker.system.machine import Machine

WARM_UP = "warm-up"
"""In place of a revision, for what the warm-ups of all builds compile."""
_MOST_BYTES, _MOST_KERNELS = 400 * 10**6, 200
"""Of one revision. The oldest go first. A precompiled header has about 150 MB."""


@dataclass(frozen=True)
class Kernels:
    """A revision's stored kernels, and what a compiled pass or a warm-up may do with them."""

    folder: Path
    reuses: bool
    adds: bool


class KernelStore:
    def __init__(self, root: Path, machine: Machine, budget: int) -> None:
        self._root, self._machine, self._budget = root, machine, budget

    def of(self, revision: str, reuses: bool, adds: bool) -> Kernels | None:
        """Return a revision's kernels for this CPU and compiler, unless none are kept or wanted."""
        if not (self._budget and (reuses or adds)):
            return None
        folder = self._root / hashlib.sha256(repr((revision, self._machine)).encode()).hexdigest()[:24]
        folder.mkdir(parents=True, exist_ok=True)
        folder.touch()
        return Kernels(folder, reuses, adds)

    def trim(self) -> None:
        """Remove the revisions that were used longest ago, until the rest fit the budget."""
        room = self._budget
        with contextlib.suppress(FileNotFoundError):  # Another worker is trimming too.
            for folder in _newest_first(self._root):
                room -= sum(path.stat().st_size for path in folder.iterdir())
                if room < 0:
                    shutil.rmtree(folder)


def add_kernels(made: Path, folder: Path) -> None:
    """Copy the kernels that a run has left in `made`. That run could have put anything there."""
    with contextlib.suppress(OSError):
        for path in [] if made.is_symlink() else sorted(made.iterdir())[:_MOST_KERNELS]:
            status = path.lstat()
            is_kernel = re.fullmatch(r"[0-9a-f]{64}", path.name) and stat.S_ISREG(status.st_mode)
            if is_kernel and status.st_size <= _MOST_BYTES:
                with tempfile.TemporaryDirectory(dir=folder) as staging:
                    Path(shutil.copy(path, staging)).replace(folder / path.name)
        room = _MOST_BYTES
        for number, path in enumerate(_newest_first(folder)):
            room -= path.stat().st_size
            if room < 0 or number >= _MOST_KERNELS:
                path.unlink()


def _newest_first(folder: Path) -> list[Path]:
    return sorted(folder.iterdir(), key=lambda path: -path.stat().st_mtime)
