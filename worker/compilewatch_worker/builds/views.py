"""A copy-on-write view of an installed build, with a commit's files or a patch laid over it.

A view is the venv again, in hard links. A file is replaced by unlinking it first, so the build's own stays.
It lives in a numbered slot of the build's folder, because torch names its precompiled header after the path.
Of someone else's environment, only torch's own packages are copied, and put first on the import path.
"""

import contextlib
import hashlib
import itertools
import os
import re
import shutil
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from compilewatch_common.overlays import unpack
from compilewatch_common.patches import BadPatch, read_patch
from compilewatch_common.targets import CommitOverlay, Overlay
from compilewatch_worker.builds.store import Installed
from compilewatch_worker.system.machine import InfraError

_KEPT_CACHES = 3
# A warm cache holds only the precompiled header and the detected ISAs. These files decide both.
_SHAPES_THE_CACHE = re.compile(r".+\.(h|hpp|cuh)|torch/_inductor/(codecache|cpp_builder|cpu_vec_isa)\.py")


class View(NamedTuple):
    python: Path
    caches: Path | None
    """A commit's folder of warm caches. Commits share it only if they agree on every file that shapes one."""
    import_first: tuple[Path, ...] = ()

    def with_path(self, variables: dict[str, str]) -> dict[str, str]:
        """Return these variables with what it takes to import the view's torch."""
        folders = filter(None, (*map(str, self.import_first), variables.get("PYTHONPATH")))
        return variables | {"PYTHONPATH": os.pathsep.join(folders)} if self.import_first else variables


@contextlib.contextmanager
def overlaid(installed: Installed, overlay: Overlay, packages: Path | None = None) -> Iterator[View]:
    """Make a view. `packages` is the folder that holds torch, if the environment is someone else's."""
    with _free_slot(installed.folder) as slot:
        venv = slot / "venv"
        try:
            shutil.rmtree(venv, ignore_errors=True)
            source = packages or next(installed.python.parents[1].glob("lib/*/site-packages"))
            files = _contents(overlay, source)
            if packages:
                _copy_packages(packages, venv, files)
            else:
                _link_tree(installed.python.parents[1], venv)
            altered = _lay(files, (venv if packages else next(venv.glob("lib/*/site-packages"))).resolve())
            shaping = sorted((path, files[path]) for path in altered if _SHAPES_THE_CACHE.fullmatch(path))
            key = hashlib.sha256(repr(shaping).encode()).hexdigest()[:12]
            caches = _cache_folder(slot / "warm", key) if isinstance(overlay, CommitOverlay) else None
            if packages:
                yield View(installed.python, caches, (venv, packages))
            else:
                yield View(venv / "bin/python", caches)
        finally:
            shutil.rmtree(venv, ignore_errors=True)


def remove_abandoned(builds: Iterable[Path]) -> None:
    """Remove the views of workers that were killed, whose locks the kernel has dropped."""
    for venv in (venv for folder in builds for venv in folder.glob("views/*/venv")):
        with contextlib.suppress(OSError), FileLock(f"{venv.parent}.lock", timeout=0):
            shutil.rmtree(venv)


def _contents(overlay: Overlay, packages: Path) -> dict[str, bytes | None]:
    def read(name: str) -> bytes | None:
        return (packages / name).read_bytes() if (packages / name).is_file() else None

    try:
        if isinstance(overlay, CommitOverlay):
            return unpack(overlay.files)
        return read_patch(overlay.text).apply(read) if overlay.text else {}
    except BadPatch as error:
        raise InfraError(str(error), trouble="patch") from error
    except ValueError as error:
        raise InfraError(f"the overlay was refused: {error}") from error


@contextlib.contextmanager
def _free_slot(build: Path) -> Iterator[Path]:
    with contextlib.ExitStack() as held:
        for number in itertools.count():
            slot = build / "views" / str(number)
            slot.mkdir(parents=True, exist_ok=True)
            with contextlib.suppress(TimeoutError):
                held.enter_context(FileLock(f"{slot}.lock", timeout=0, thread_local=False))
                break
        yield slot


def _link_tree(source: Path, target: Path) -> None:
    # Another worker's warm-up may be writing bytecode, under names like these, as we walk.
    passing = shutil.ignore_patterns("*.pyc.*")
    try:
        shutil.copytree(source, target, symlinks=True, copy_function=os.link, ignore=passing)
    except shutil.Error as error:
        raise InfraError(f"the build could not be linked into a view: {str(error)[-200:]}") from error


def _copy_packages(source: Path, target: Path, changed: Collection[str]) -> None:
    """Copy torch's packages, with links for its binaries and, unless one is to be changed, its many headers.

    The binaries find their neighbours from where they are.
    """
    headers = [] if any(name.startswith("torch/include/") for name in changed) else ["include"]
    linked = [name for name in ("lib", "bin", "test", *headers) if (source / "torch" / name).is_dir()]

    def left_out(folder: str, _: object) -> list[str]:
        return linked if Path(folder) == source / "torch" else []

    for name in ("torch", "torchgen", "functorch"):
        if (source / name).is_dir():
            shutil.copytree(source / name, target / name, ignore=left_out, ignore_dangling_symlinks=True)
    for name in linked:
        (target / "torch" / name).symlink_to(source / "torch" / name)


def _lay(files: dict[str, bytes | None], root: Path) -> list[str]:
    """Write an overlay's files and return the paths that differed. The others keep their bytecode."""
    altered = []
    # Removals first: a file may give way to a folder, or a folder to a file.
    for name, content in sorted(files.items(), key=lambda item: item[1] is not None):
        path = root / name
        if path.parent.resolve() != path.parent:
            raise InfraError(f"the overlay was refused: {name} lies behind a symbolic link")
        if content == (path.read_bytes() if path.is_file() else None):
            continue
        altered.append(name)
        path.unlink(missing_ok=True)
        # Bytecode is trusted if its source has the same size and second of modification.
        for bytecode in path.parent.glob(f"__pycache__/{path.stem}.*.pyc"):
            bytecode.unlink()
        if content is not None:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            continue
        # An emptied folder could still be imported, as a namespace package.
        folder = path.parent
        while folder != root and {entry.name for entry in folder.iterdir()} <= {"__pycache__"}:
            shutil.rmtree(folder)
            folder = folder.parent
    return altered


def _cache_folder(root: Path, key: str) -> Path:
    folder = root / key
    folder.mkdir(parents=True, exist_ok=True)
    folder.touch()
    others = sorted(set(root.iterdir()) - {folder}, key=lambda path: -path.stat().st_mtime)
    for old in others[_KEPT_CACHES - 1 :]:
        shutil.rmtree(old)
    return folder
