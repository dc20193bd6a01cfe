"""Packs a suite's project, tests and data as they now are. None of the project's code is run."""

import hashlib
import io
import os
import tempfile
import zipfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from compilewatch_common.errors import CompilewatchError
from compilewatch_common.git import GitError, git
from compilewatch_common.projects import MAX_PROJECT_BYTES, PYTEST_CONFIGS, SOURCE, TREE
from compilewatch_common.settings.suites import SuiteSettings, is_git_url

_MAX_UNPACKED = 10 * MAX_PROJECT_BYTES
_MADE = ("__pycache__", "node_modules")
_MADE_AT_THE_TOP = ("build", "dist")


class Snapshot(NamedTuple):
    digest: str
    """Of the files and of the settings that can change a verdict."""
    archive: bytes
    test_paths: list[str]
    """The files and folders in which pytest looks for tests."""
    commit: str | None = None


def snapshot(suite: SuiteSettings, ours: Collection[Path]) -> Snapshot:
    """Pack a suite. `ours` are compilewatch's own files, which are left out if they lie in the project."""
    if not is_git_url(suite.project):
        return _packed(suite, Path(suite.project), ours)
    with tempfile.TemporaryDirectory() as name:
        folder, url = Path(name), suite.project.removeprefix("git+")
        _git(folder, "init", "--quiet")
        _git(folder, "fetch", "--quiet", "--depth=1", "--", url, suite.ref or "HEAD")
        _git(folder, "checkout", "--quiet", "FETCH_HEAD")
        return _packed(suite, folder, ours)._replace(commit=_git(folder, "rev-parse", "HEAD"))


def remote_commit(suite: SuiteSettings) -> str | None:
    """Look up the commit that a git suite's branch is at, without fetching it."""
    if not is_git_url(suite.project):
        return None
    url = suite.project.removeprefix("git+")
    listed = _git(Path(), "ls-remote", "--", url, suite.ref or "HEAD", f"{suite.ref}^{{}}")
    return listed.split()[-2] if listed else suite.ref


def _packed(suite: SuiteSettings, project: Path, ours: Collection[Path]) -> Snapshot:
    project = project.resolve()
    is_wheel = project.suffix == ".whl" and project.is_file()
    if not (is_wheel or any((project / name).is_file() for name in ("pyproject.toml", "setup.py"))):
        raise CompilewatchError("its project is neither a wheel nor a folder with pyproject.toml or setup.py")
    tests, extras = ([_existing(suite, project, text) for text in each] for each in (suite.tests, suite.data))
    wanted = [*tests, *extras]
    is_inside = all(path.is_relative_to(project) for path in wanted)
    root = project if is_inside else Path(os.path.commonpath([path.parent for path in wanted]))
    above = {folder for path in tests for folder in path.parents if folder.is_relative_to(root)}
    wanted += [folder / "conftest.py" for folder in above] + [root / name for name in PYTEST_CONFIGS]
    files = {f"{TREE}/{file.relative_to(root)}": file for path in wanted for file in _files(path, ours)}
    source = project.parent if is_wheel else project
    files |= {
        f"{SOURCE}/{file.relative_to(source)}": file for file in _files(project, ours, _MADE_AT_THE_TOP)
    }
    if not any(file.suffix == ".py" for path in tests for file in _files(path, ours)):
        raise CompilewatchError("it has no Python file under `tests`")
    if sum(file.stat().st_size for file in files.values()) > _MAX_UNPACKED:
        raise CompilewatchError(f"its files come to more than {_MAX_UNPACKED:,} bytes")
    digest, packed = hashlib.sha256(suite.meta.model_dump_json(exclude_defaults=True).encode()), io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, file in sorted(files.items()):
            archive.writestr(zipfile.ZipInfo(name), content := file.read_bytes(), zipfile.ZIP_DEFLATED, 1)
            digest.update(name.encode(errors="replace") + hashlib.sha256(content).digest())
    if packed.tell() > MAX_PROJECT_BYTES:
        raise CompilewatchError(f"its files come to more than {MAX_PROJECT_BYTES:,} bytes when packed")
    return Snapshot(
        digest.hexdigest()[:16], packed.getvalue(), sorted(str(path.relative_to(root)) for path in tests)
    )


def _existing(suite: SuiteSettings, project: Path, text: str) -> Path:
    path = (project / text).resolve()
    # A link in someone's repository must not lead to this server's own files.
    if not path.exists() or (is_git_url(suite.project) and not path.is_relative_to(project)):
        raise CompilewatchError(f"it has no file or folder {Path(text).name}")
    return path


def _files(path: Path, ours: Collection[Path], left_out: tuple[str, ...] = ()) -> Iterator[Path]:
    """Yield the ordinary files at or under a path, without links, hidden files and what tools have made."""
    if path.is_symlink() or path in ours or (path / "pyvenv.cfg").exists():
        return
    if path.is_file():
        yield path
    for child in path.iterdir() if path.is_dir() else ():
        if not (
            child.name.startswith(".") or child.name in (*_MADE, *left_out) or child.suffix == ".egg-info"
        ):
            yield from _files(child, ours)


def _git(folder: Path, *arguments: str) -> str:
    try:
        return git(folder, *arguments).decode().strip()
    except GitError as error:
        raise CompilewatchError("git could not fetch its project, or its `ref`") from error
