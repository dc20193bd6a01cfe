"""Replaces a published folder in one step, so that it always holds one whole site."""

import contextlib
import ctypes
import errno
import gzip
import os
import shutil
import zlib
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from compilewatch_common.errors import CompilewatchError

MANIFEST = ".compilewatch-files.gz"
"""Lists the files that `publish` wrote, and so marks the folder as one that it may replace."""
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


@contextlib.contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """Yield an empty folder, which takes the place of `folder` if the block ends well.

    Files that someone has added to the previous site, such as `CNAME` or `.git`, are carried over.
    """
    folder = folder.resolve()
    _own_files(folder)
    workshop = folder.with_name(f".{folder.name}.publishing")
    try:
        lock = FileLock(workshop / "lock", timeout=0).acquire()
    except Timeout as error:
        raise CompilewatchError(f"another `publish` is writing {folder}") from error
    with lock:
        draft = workshop / "site"
        try:
            shutil.rmtree(draft, ignore_errors=True)  # A killed `publish` left it.
            draft.mkdir()
            yield draft
            (draft / MANIFEST).write_bytes(gzip.compress("\n".join(_files(draft)).encode()))
            if folder.exists():
                shutil.copymode(folder, draft)
            if ours := _own_files(folder):
                _carry_over(folder, draft, ours)
                _exchange(draft, folder)
            else:
                draft.replace(folder)
        finally:
            shutil.rmtree(workshop, ignore_errors=True)


def _own_files(folder: Path) -> set[str]:
    """List what `publish` wrote in a folder. Refuse a folder that it must not replace, or cannot."""
    if os.path.ismount(folder) or Path.cwd().is_relative_to(folder):
        raise CompilewatchError(
            f"{folder} cannot be replaced, since it is a mount point or holds the working folder; "
            "name a folder inside it"
        )
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return set()
    try:
        return {MANIFEST, *gzip.decompress((folder / MANIFEST).read_bytes()).decode().split("\n")}
    except (OSError, EOFError, zlib.error) as error:
        problem = f"{folder} holds something that `publish` did not write; name a new folder"
        raise CompilewatchError(problem) from error


def _files(root: Path) -> Iterator[str]:
    """Yield the path from `root` of everything that is no folder, and of each empty folder."""
    for place, folders, names in os.walk(root):
        inside = Path(place).relative_to(root)
        links = [name for name in folders if Path(place, name).is_symlink()]
        yield from (str(inside / name) for name in (*names, *links))
        if not (folders or names):
            yield str(inside)


def _carry_over(old: Path, new: Path, ours: set[str]) -> None:
    for name in set(_files(old)) - ours:
        source, target = old / name, new / name
        if source.is_dir() and not source.is_symlink():
            target.mkdir(parents=True, exist_ok=True)
        elif target.exists():
            raise CompilewatchError(f"`publish` did not write {source}, and needs its name; move it away")
        else:
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(source, target, follow_symlinks=False)


def _exchange(one: Path, other: Path) -> None:
    """Swap two folders with one call to the kernel, which Python has no function for."""
    paths = _AT_FDCWD, os.fsencode(one), _AT_FDCWD, os.fsencode(other)
    if ctypes.CDLL(None, use_errno=True).renameat2(*paths, _RENAME_EXCHANGE):
        number = ctypes.get_errno()
        cause = "its file system cannot swap folders" if number == errno.EINVAL else os.strerror(number)
        raise CompilewatchError(
            f"{other} cannot be replaced: {cause}. Publish to a local disk, and copy that"
        )
