"""Gives each worker a folder of its own for its runs."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock

from compilewatch_common.errors import CompilewatchError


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
