"""Where one pass runs, and by which paths it finds its files: in a sandbox of its own, or in a cell."""

import contextlib
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from compilewatch_worker.running.cells import Cell
from compilewatch_worker.running.warm import WarmProcess
from compilewatch_worker.system.confinement import Watch

_RECORDS = ("events", "blobs", "log", "turn")
"""The files to which a pass reports."""


class Room:
    """A sandbox that is made for one pass, which sees each folder where it lies."""

    def __init__(self, warm: WarmProcess, scratch: Path, records: Path) -> None:
        self.scratch, self.cache, self._warm = scratch, warm.cache, warm
        self.records = {name: str(records / name) for name in _RECORDS}
        self.shown: list[Path] = []

    def show_records(self, folder: Path) -> str:
        """Let the pass read an earlier one's records, and return where it finds them."""
        self.shown.append(folder)
        return str(folder)

    def show_kernels(self, folder: Path) -> str:
        """Let the pass read stored kernels, and return where it finds them."""
        self.shown.append(folder)
        return str(folder)

    def fork(self, request: dict[str, Any], watch: Callable[[int], Watch]) -> tuple[int, str | None]:
        """Run the pass, and return its exit code, and the limit for which it was killed, if any."""
        return self._warm.fork(request, watch)


class _RoomInCell(Room):
    """A cell, which sees only what is put into its own folders."""

    def __init__(self, warm: WarmProcess, scratch: Path, records: Path, cell: Cell) -> None:
        self._cell, self._outside = cell, (scratch, Path(tempfile.mkdtemp(dir=scratch.parent)))
        super().__init__(warm, cell.scratch, Path(self.show_records(records)))
        self.cache = cell.cache

    def show_records(self, folder: Path) -> str:
        links = self._outside[1] / folder.name
        links.mkdir(exist_ok=True)
        for name in _RECORDS:
            (links / name).hardlink_to(folder / name)
        return str(self._cell.given / folder.name)

    def show_kernels(self, folder: Path) -> str:
        # Copies, since a patch could write through a link. Another worker may be trimming the folder.
        with contextlib.suppress(OSError):
            shutil.copytree(folder, self._outside[1] / folder.name)
        return str(self._cell.given / folder.name)

    def fork(self, request: dict[str, Any], watch: Callable[[int], Watch]) -> tuple[int, str | None]:
        with self._cell.holding(*self._outside):
            return self._cell.fork(request, watch)


@contextlib.contextmanager
def room_for(warm: WarmProcess, fresh: bool, scratch: Path, records: Path) -> Iterator[Room]:
    """Make a pass's empty records, and yield the room in which it is to run."""
    for name in _RECORDS:
        (records / name).touch()
    if fresh or warm.cells is None:
        yield Room(warm, scratch, records)
        return
    with warm.cells.borrowed() as cell:
        yield _RoomInCell(warm, scratch, records, cell)
