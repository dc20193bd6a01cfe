"""Runs one test under pytest as a pass's script, or lists the tests in some files."""

from __future__ import annotations

import importlib
import re
import sys
from pathlib import Path
from typing import Any

from .recording import Recorder, describe_exception

# These would run tests elsewhere, in another order, or with another verdict.
_LEFT_OUT = "cacheprovider faulthandler xdist xdist.looponfail randomly pytest_cov rerunfailures torch_bug"
_FIXED_OPTIONS = ("-q", "-s", "--runxfail", "--tb=short", "-oaddopts=")
_CONFIGS = ("pytest.toml", "pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")
_SECTION = re.compile(r"^\s*\[(tool[.:])?pytest\b", re.MULTILINE)


class _Listener:
    """A pytest plug-in that keeps one test, and remembers what went wrong first."""

    def __init__(self, wanted: str | None) -> None:
        self.wanted = wanted
        self.tests: list[str] = []
        self.left_out = 0
        self.errors: dict[str, BaseException] = {}

    def pytest_deselected(self, items: list[Any]) -> None:
        self.left_out += len(items)

    def pytest_collection_finish(self, session: Any) -> None:
        session.items[:] = [item for item in session.items if self.wanted in (None, item.nodeid)]
        self.tests = [item.nodeid for item in session.items]

    def pytest_runtest_makereport(self, item: Any, call: Any) -> None:
        # unittest's failures are in the call only once pytest's own hook has put them there, which is first.
        if call.excinfo:
            self.errors.setdefault(item.nodeid, call.excinfo.value)

    def pytest_collectreport(self, report: Any) -> None:
        if report.skipped:
            skipped = importlib.import_module("pytest").skip.Exception
            self.errors.setdefault(report.nodeid, skipped(report.longrepr[2].replace("Skipped: ", "")))

    def pytest_exception_interact(self, node: Any, call: Any) -> None:
        error = call.excinfo.value
        self.errors.setdefault(node.nodeid, error.__cause__ or error if call.when == "collect" else error)


def run_test(node_id: str, script: str) -> dict[str, Any]:
    """Run one test, and return how it ended, as a script's ending is described."""
    listener = _pytest([script], node_id)
    error = next(iter(listener.errors.values()), None)
    if error is None and not listener.tests:
        error = LookupError(f"pytest finds no test {node_id} here")
    return {"raised": describe_exception(error, script)} if error else {}


def list_tests(arguments: list[str], recorder: Recorder) -> dict[str, Any]:
    listener = _pytest(["--collect-only", "--continue-on-collection-errors", *arguments], None)
    skip = importlib.import_module("pytest").skip.Exception
    skipped = {name: str(error) for name, error in listener.errors.items() if isinstance(error, skip)}
    errors = {name: f"{type(e).__name__}: {e}" for name, e in listener.errors.items() if name not in skipped}
    recorder.emit(
        "collected", tests=listener.tests, left_out=listener.left_out, errors=errors, skipped=skipped
    )
    return {}


def _pytest(arguments: list[str], wanted: str | None) -> _Listener:
    here, listener = Path.cwd(), _Listener(wanted)
    sys.path[1:1] = [str(here / "src")] if (here / "src").is_dir() else []
    config = "".join(
        (here / name).read_text("utf-8", "replace") for name in _CONFIGS if (here / name).is_file()
    )
    if not (_SECTION.search(config) or (here / "pytest.ini").exists()):
        (here / "pytest.ini").write_text("")  # Or pytest would look for settings in every folder above.
    options = [f"--import-mode={mode}" for mode in re.findall(r"--import-mode\W+(\w+)", config)[:1]]
    options += [f"-pno:{name}" for name in _LEFT_OUT.split()]
    options += [*_FIXED_OPTIONS, f"--rootdir={here}", f"--confcutdir={here}"]
    pytest = importlib.import_module("pytest")
    status = pytest.main([*options, *arguments], plugins=[listener])
    if status == pytest.ExitCode.USAGE_ERROR and not listener.errors:
        listener.errors[""] = RuntimeError("pytest refused its options or a conftest.py; see the log")
    return listener
