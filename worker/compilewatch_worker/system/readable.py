"""Chooses which of the user's files a run may read: code and a project's own data, and no dotfile.

Landlock can only allow, and allows a folder with all that is in it. So a folder that holds something closed,
such as a `.env`, is given as its other parts. No link is followed here. A link inside a folder that is given
leads to its target only if that is given too. `closed` are further paths to leave out wherever they are met.
"""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

_OF_AN_INSTALLATION = (
    "bin sbin include lib lib32 lib64 libexec *-linux-gnu compiler_compat cuda* nvidia nvvm targets "
    "pyvenv.cfg share/zoneinfo ssl/openssl.cnf"
)
_CODE = re.compile(r"__pycache__|.+\.(py|pyc|so(\.\d+)*|egg-info|libs)")
_NAMESPACE_LEVELS = 3
"""How many folders without an `__init__.py` may lie above a module. A working folder can be vast."""


def installation(prefix: Path) -> list[Path]:
    """List the programs and libraries under a prefix such as /usr or a venv, which may hold projects too."""
    return [path for pattern in _OF_AN_INSTALLATION.split() for path in sorted(prefix.glob(pattern))]


def is_open(path: Path) -> bool:
    """Say whether a file or folder is neither hidden nor a virtual environment."""
    return not (path.name.startswith(".") or os.access(path / "pyvenv.cfg", os.F_OK))


def is_within(path: Path, folders: Iterable[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)


def open_parts(path: Path, closed: Collection[Path]) -> list[Path]:
    """List the fewest paths that cover all at or under `path`, except what is not open."""
    return _open_parts(path.resolve(), closed)


def importable(entry: Path, closed: Collection[Path]) -> list[Path]:
    """List what an entry of `sys.path` offers for import: modules, and packages with their data."""
    if entry.is_file() or any(entry.glob("*.dist-info")):  # An archive, or a folder that pip has filled.
        return open_parts(entry, closed)
    return list(_code_in(entry.resolve(), closed, _NAMESPACE_LEVELS))


def _open_parts(path: Path, closed: Collection[Path]) -> list[Path]:
    if path in closed or path == Path.home():
        return []
    children = [child for child in _children(path) if not child.is_symlink()]
    found = [_parts_of(child, closed) for child in children]
    if all(parts == [Path(child)] for child, parts in zip(children, found, strict=True)):
        return [path]
    return [part for parts in found for part in parts]


def _parts_of(child: os.DirEntry[str], closed: Collection[Path]) -> list[Path]:
    path = Path(child)
    if child.is_dir():
        return _open_parts(path, closed) if is_open(path) else []
    return [path] if child.is_file() and not (child.name.startswith(".") or path in closed) else []


def _code_in(folder: Path, closed: Collection[Path], levels: int) -> Iterator[Path]:
    if folder in closed or Path.home().is_relative_to(folder):
        return
    for child in (each for each in _children(folder) if not each.is_symlink()):
        is_package = child.is_dir() and os.access(Path(child, "__init__.py"), os.F_OK)
        if is_package or _CODE.fullmatch(child.name):
            yield from _parts_of(child, closed)
        elif levels and child.is_dir() and child.name.isidentifier() and is_open(Path(child)):
            yield from _code_in(Path(child), closed, levels - 1)


def _children(folder: Path) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError:  # It is a file, or is closed to us too.
        return []
