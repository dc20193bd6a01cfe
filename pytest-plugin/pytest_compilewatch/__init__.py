"""Provides the marker `torch_bug`: an expected failure on the builds that a lock file says have the bug."""

from __future__ import annotations

import functools
import importlib
from importlib import metadata
from pathlib import Path
from typing import Any

import pytest
from packaging.version import Version

from pytest_compilewatch.lock import NAME, BadLock, expectation, read_lock

_USAGE = 'torch_bug("pytorch/pytorch#189518", device="cpu", raises=None)'
_PROBLEM = pytest.StashKey[str]()
_read = functools.lru_cache(maxsize=None)(read_lock)


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("torch_bug_lock", "The lock file of known torch bugs, from the root folder.", default=NAME)


def pytest_configure(config: pytest.Config) -> None:
    _read.cache_clear()
    config.addinivalue_line("markers", f"{_USAGE}: fails on the torch builds that have this bug")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    for item in items:
        _add_marks(item)


def _add_marks(item: pytest.Item) -> None:
    """Turn a test's markers into pytest's own."""
    try:
        marks = [_mark(item, *each.args, **each.kwargs) for each in list(item.iter_markers("torch_bug"))]
    except (BadLock, ImportError) as error:
        marks, item.stash[_PROBLEM] = [], str(error)
    except TypeError:
        marks, item.stash[_PROBLEM] = [], f"write the marker as {_USAGE}"
    # pytest goes by the first, and one bug that is surely there makes the test fail.
    for mark in sorted(filter(None, marks), key=lambda each: not each.kwargs["strict"]):
        item.add_marker(mark)


def pytest_runtest_setup(item: pytest.Item) -> None:
    """Make a marker that could not be looked up an error of its own test, and of no other."""
    if problem := item.stash.get(_PROBLEM, None):
        pytest.fail(f"torch_bug: {problem}", pytrace=False)


def _mark(
    item: pytest.Item, bug: str | int, *, device: str = "cpu", raises: Any = None
) -> pytest.MarkDecorator | None:
    path = _lock_path(item)
    entry = _read(path).get(str(bug))
    if entry is None:
        raise BadLock(f"{bug} is not in {path.name}; run `compilewatch lock`")
    version = _torch_version()
    expected = expectation(entry["devices"].get(str(device).partition(":")[0]), version)
    if expected == "passes":
        return None
    reason = f"torch {version} {'has' if expected == 'fails' else 'may have'} {bug}: {entry['title']}"
    return pytest.mark.xfail(reason=reason, strict=expected == "fails", raises=raises)


def _lock_path(item: pytest.Item) -> Path:
    """Find the lock file in pytest's root folder or, where there is none, in a folder above the test."""
    name = item.config.getini("torch_bug_lock")
    paths = [Path(folder, name) for folder in (item.config.rootpath, *item.path.parents)]
    return next((path for path in paths if path.is_file()), paths[0])


@functools.lru_cache(maxsize=None)
def _torch_version() -> Version:
    try:
        text = metadata.version("torch")
    except metadata.PackageNotFoundError:  # A source tree on the path.
        text = importlib.import_module("torch").__version__
    return Version(Version(str(text)).public)
