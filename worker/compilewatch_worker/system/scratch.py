"""Gives each worker a folder of its own for its runs."""

import contextlib
import fcntl
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from compilewatch_common.errors import CompilewatchError
from compilewatch_worker.system.locks import locked


@contextlib.contextmanager
def claim_scratch(root: Path) -> Iterator[Path]:
    """Make a folder for this worker's runs, and remove those of workers that were killed.

    Locks tell which those are. Process ids cannot, when containers share the folder.
    """
    if " " in str(root):
        raise CompilewatchError(f"{root.parent}: torch cannot compile under a path with a space; use --data")
    root.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as held:
        with locked(root, fcntl.LOCK_EX):
            for folder in root.iterdir():
                with contextlib.suppress(OSError), locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
                    shutil.rmtree(folder)
            own = Path(held.enter_context(tempfile.TemporaryDirectory(dir=root, ignore_cleanup_errors=True)))
            held.enter_context(locked(own, fcntl.LOCK_EX))
        yield own
