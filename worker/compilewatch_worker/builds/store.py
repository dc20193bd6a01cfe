"""Installed builds and fetched models on disk: whole or absent, and inside the budget.

A build's folder counts once its `ready` file exists. Whoever uses a build holds a shared lock on it,
and eviction needs the exclusive one. The kernel drops both when a process dies.
"""

import contextlib
import hashlib
import os
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, ReadWriteLock, Timeout

from compilewatch_common.settings import Settings
from compilewatch_common.targets import BuildSpec, download_size, installed_size, shown_size
from compilewatch_worker.builds import cuda_toolkit
from compilewatch_worker.builds.archive import Archive
from compilewatch_worker.builds.installer import Installer, UnavailablePackages
from compilewatch_worker.builds.interpreters import Choice, choose
from compilewatch_worker.system.machine import InfraError

_READY = "ready"
_KEPT_WARM_UPS = 3
_KEPT_PROJECTS = 2
"""Versions of one suite's project, for each build."""


@dataclass(frozen=True)
class Installed:
    folder: Path
    """Holds the warm cache and the package layers too."""
    python: Path
    index: str | None = None


class Store:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._root = settings.data / "builds"
        self.models = settings.data / "models"
        for root in (self._root, self.models):
            root.mkdir(parents=True, exist_ok=True)
        self._installer = Installer(settings.data / "uv-cache", settings.default_index)
        self._archive = Archive(settings.data / "wheels", settings.bisection.archive_budget)
        self._changing = FileLock(settings.data / "builds.lock")

    @contextlib.contextmanager
    def use(self, build: BuildSpec, progress: Callable[[str], None]) -> Iterator[Installed]:
        choice = choose(build, self._settings.pythons)
        folder = self._folder(build, choice)

        def install() -> None:
            with self._archive.wheels(build, choice, progress) as kept:
                self._installer.install_build(build, choice, folder / "venv", kept)

        with self.holding(folder) as is_whole:
            if not is_whole:
                size = f"about {shown_size(download_size(choice.wheel))} to download"
                source = "from the archive" if self._archive.holds(build, choice) else size
                progress(f"Installing torch {build.version} ({source})")
                self.fill(folder, install, installed_size(choice.wheel))
            yield Installed(folder, folder / "venv" / "bin" / "python", build.index)

    def holds(self, build: BuildSpec) -> bool:
        """Say whether a build is installed. One that has no wheel for this machine is not."""
        with contextlib.suppress(InfraError):
            return (self._folder(build, choose(build, self._settings.pythons)) / _READY).exists()
        return False

    def discard(self, build: BuildSpec) -> None:
        """Forget a build that does not work, unless it is in use. Its wheel may yet be replaced."""
        choice = choose(build, self._settings.pythons)
        folder = self._folder(build, choice)
        with self._changing, contextlib.suppress(OSError), _lock(folder) as lock, lock.write_lock(0):
            self._archive.discard(build, choice)
            (folder / _READY).unlink()
            shutil.rmtree(folder)

    def _folder(self, build: BuildSpec, choice: Choice) -> Path:
        identity = f"{choice.wheel.sha256 or choice.wheel.url} {choice.python}"
        return self._root / f"{build.version}-{hashlib.sha256(identity.encode()).hexdigest()[:8]}"

    @contextlib.contextmanager
    def holding(self, folder: Path) -> Iterator[bool]:
        """Keep a build's or a model's folder from eviction, and yield whether it is whole already."""
        with _lock(folder) as lock:
            lock.acquire_read()
            if is_whole := (folder / _READY).exists():
                (folder / _READY).touch()
            yield is_whole

    @contextlib.contextmanager
    def warm_up_folder(self, fingerprint: str) -> Iterator[Path]:
        """Hold the folder for the warm-up of someone else's environment. Only the last few are kept."""
        root = self._settings.data / "warm-ups"
        root.mkdir(exist_ok=True)
        with self.holding(root / fingerprint):
            (root / fingerprint).mkdir(exist_ok=True)
            (root / fingerprint / _READY).touch()
            for old in sorted(filter(Path.is_dir, root.iterdir()), key=_last_used)[:-_KEPT_WARM_UPS]:
                with contextlib.suppress(OSError), _lock(old) as lock, lock.write_lock(0):
                    shutil.rmtree(old)
            yield root / fingerprint

    def layer(self, installed: Installed, present: dict[str, str], wanted: list[str]) -> Path:
        """Install a bug's extra packages into a folder that is evicted with the build."""
        name = hashlib.sha256("\n".join(sorted(wanted)).encode()).hexdigest()[:16]
        layer = installed.folder / "layers" / name
        python, index = installed.python, installed.index
        self.fill(layer, lambda: self._installer.install_layer(python, index, present, wanted, layer))
        return layer

    def toolkit(self, installed: Installed, present: dict[str, str]) -> Path | None:
        """Give a CUDA build the toolkit of its own CUDA version, or return None if no wheels offer that."""
        if not (wanted := cuda_toolkit.requirement(present)):
            return None
        try:
            layer = self.layer(installed, present, [wanted])
        except UnavailablePackages:
            return None
        folder = installed.folder / "toolkit"
        packages = installed.folder.glob("venv/lib/*/site-packages")
        self.fill(folder, lambda: cuda_toolkit.assemble([*packages, layer], folder))
        return folder

    def project(self, installed: Installed, name: str, make: Callable[[Path], Path]) -> Path:
        """Install a project into a folder that is evicted with the build.

        `make` is given that folder. It unpacks the project there, and returns the path of its wheel.
        """
        folder = installed.folder / "projects" / name
        folder.parent.mkdir(exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if not (folder / _READY).exists():
                shutil.rmtree(folder, ignore_errors=True)
                self._installer.install_wheel(installed.python, make(folder), folder / "installed")
            (folder / _READY).touch()
        versions = (path for path in folder.parent.glob(f"{name.partition('@')[0]}@*") if path.is_dir())
        for old in sorted(filter(_last_used, versions), key=_last_used)[:-_KEPT_PROJECTS]:
            shutil.rmtree(old, ignore_errors=True)
        return folder

    def folders(self) -> list[Path]:
        return [path for root in (self._root, self.models) for path in root.iterdir() if path.is_dir()]

    def trim(self) -> None:
        """Evict what no longer fits, now that a build in use has grown."""
        with self._changing:
            self._make_room(0)

    def used_bytes(self) -> int:
        """Measure the builds, the models and uv's cache. Files shared through hard links count once."""
        sizes = {}
        for root in (self._root, self.models, self._installer.cache):
            for folder, _, names in os.walk(root):
                for name in names:
                    with contextlib.suppress(FileNotFoundError):
                        status = os.lstat(f"{folder}/{name}")
                        sizes[status.st_ino] = status.st_blocks * 512
        return sum(sizes.values())

    def fill(self, folder: Path, install: Callable[[], object], expected_bytes: int = 0) -> None:
        """Make room and have `install` fill a folder, unless that is whole. One install runs at a time."""
        if (folder / _READY).exists():
            return
        with self._changing:
            if (folder / _READY).exists():  # Another process has just done it.
                return
            shutil.rmtree(folder, ignore_errors=True)
            self._make_room(expected_bytes)
            try:
                install()
                if not self._make_room(0):
                    budget = shown_size(self._settings.disk_budget)
                    raise InfraError(f"the builds in use do not fit in {budget}; raise `disk_budget`")
            except BaseException:
                shutil.rmtree(folder, ignore_errors=True)
                raise
            (folder / _READY).touch()

    def _make_room(self, wanted: int) -> bool:
        def fits() -> bool:
            return self.used_bytes() + wanted <= self._settings.disk_budget

        folders = self.folders()
        for folder in sorted(folders, key=_last_used):
            if _last_used(folder) and fits():
                return True
            with contextlib.suppress(Timeout), _lock(folder) as lock, lock.write_lock(0):
                self._evict(folder, [other for other in folders if other != folder])
        if not fits():
            self._installer.forget([])
        return fits()

    def _evict(self, folder: Path, others: list[Path]) -> None:
        was_whole = (folder / _READY).exists()
        only_here = _packages(folder).difference(*map(_packages, others))
        (folder / _READY).unlink(missing_ok=True)
        shutil.rmtree(folder)
        if only_here or not (was_whole or folder.parent == self.models):
            self._installer.forget(sorted({"torch", *(name.partition("-")[0] for name in only_here)}))


def _lock(folder: Path) -> contextlib.closing[ReadWriteLock]:
    """Open a folder's lock. Closing releases it even from another thread, as when a worker is stopped."""
    try:
        return contextlib.closing(ReadWriteLock(f"{folder}.lock", is_singleton=False))
    except sqlite3.Error as error:  # The lock is a SQLite file.
        raise OSError(f"the lock of {folder.name} cannot be opened: {error}") from error


def _packages(folder: Path) -> set[str]:
    patterns = ("venv/lib/*/site-packages/*.dist-info", "layers/*/*.dist-info")
    return {path.stem for pattern in patterns for path in folder.glob(pattern)}


def _last_used(folder: Path) -> float:
    """Return when a build was last used, or zero for a half-finished install."""
    return (folder / _READY).stat().st_mtime if (folder / _READY).exists() else 0
