"""Compiled C++ kernels, kept apart for each revision of a bug, so that a script can mislead only itself."""

import contextlib
import hashlib
import re
import shutil
import stat
import tempfile
from pathlib import Path

from compilewatch_worker.system.machine import Machine

_MOST_BYTES = 20 * 10**6
_MOST_KERNELS = 200
"""Of one revision. The oldest go first."""


class KernelStore:
    def __init__(self, root: Path, machine: Machine, budget: int) -> None:
        self._root, self._machine, self._budget = root, machine, budget

    def folder(self, revision: str) -> Path | None:
        """Return the folder of a revision's kernels for this CPU and compiler, unless none are kept."""
        if not self._budget:
            return None
        folder = self._root / hashlib.sha256(repr((revision, self._machine)).encode()).hexdigest()[:24]
        folder.mkdir(parents=True, exist_ok=True)
        folder.touch()
        return folder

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
        for old in _newest_first(folder)[_MOST_KERNELS:]:
            old.unlink()


def _newest_first(folder: Path) -> list[Path]:
    return sorted(folder.iterdir(), key=lambda path: -path.stat().st_mtime)
