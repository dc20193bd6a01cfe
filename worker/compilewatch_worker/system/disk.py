"""The disk that runs write to: a folder for each worker, and a check that there is room."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock

from compilewatch_common.errors import CompilewatchError
from compilewatch_common.targets import shown_size
from compilewatch_worker.system.machine import InfraError

LEAST_FREE_BYTES = 100 * 10**6
"""Well above zero, since a compiler that runs out of room deletes what it had written."""
NO_SPACE = "No space left on device|Disk quota exceeded"


def require_room(folder: Path) -> None:
    """Raise on a full disk, where scripts, compilers and the harness fail in ways that are no verdict."""
    if shutil.disk_usage(folder).free < LEAST_FREE_BYTES:
        raise InfraError(f"the disk is full: less than {shown_size(LEAST_FREE_BYTES)} is free")


@contextlib.contextmanager
def claim_scratch(root: Path) -> Iterator[Path]:
    """Make a folder for this worker's runs, and remove those of workers that were killed.

    Locks tell which those are. Process ids cannot, when containers share the folder.
    """
    if " " in str(root):
        raise CompilewatchError(f"{root.parent}: torch cannot compile under a path with a space; use --data")
    root.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as held:
        with FileLock(f"{root}.lock"):
            for folder in root.iterdir():
                with contextlib.suppress(OSError), FileLock(folder / "lock", timeout=0):
                    shutil.rmtree(folder)
            own = Path(held.enter_context(tempfile.TemporaryDirectory(dir=root, ignore_cleanup_errors=True)))
            held.enter_context(FileLock(own / "lock", thread_local=False))
        yield own
