"""An interpreter that has torch already, as `check --python` names one."""

import ast
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from compilewatch_common.errors import CompilewatchError
from compilewatch_worker.system.confinement import base_variables

# `-c` puts the working folder first, and running a script would not.
_FIND_TORCH = """
import sys
sys.path[:] = filter(None, sys.path)
import importlib.util, site
spec = importlib.util.find_spec("torch")
print(ascii((spec and spec.origin, site.USER_SITE if site.USER_SITE in sys.path else None)))
"""
_SECONDS = 120


def import_variables(python: Path) -> dict[str, str]:
    """Return the variables with which a run imports the torch that `python` imports for its user.

    Raise if a run would still get another.
    """
    given = os.environ.get("PYTHONPATH")
    folders = [str(Path(entry).resolve()) for entry in given.split(os.pathsep)] if given else []
    with ThreadPoolExecutor(1) as pool:
        for_user = pool.submit(_find_torch, python, dict(os.environ), Path.cwd())
        found = _found_by_runs(python, _with_path(folders))
        expected, user_site = for_user.result()
    if user_site and expected and expected.startswith(user_site):
        folders.append(user_site)
        found = _found_by_runs(python, _with_path(folders))
    if (found and Path(found).resolve()) != (expected and Path(expected).resolve()):
        raise CompilewatchError(
            f"--python: {python} imports {_named(expected)} here, but a run would get {_named(found)}. "
            "Runs get PYTHONPATH and no other Python variable, so add your torch's parent folder to it."
        )
    return _with_path(folders)


def packages_folder(python: Path, variables: dict[str, str]) -> Path:
    """Return the folder from which a run imports torch, without importing it."""
    origin = _found_by_runs(python, variables)
    if origin is None:
        raise CompilewatchError(f"--python: {python} has no torch")
    return Path(origin).resolve().parents[1]


def _with_path(folders: list[str]) -> dict[str, str]:
    return {"PYTHONPATH": os.pathsep.join(folders)} if folders else {}


def _found_by_runs(python: Path, variables: dict[str, str]) -> str | None:
    """Return the file from which a run with these variables imports torch."""
    return _find_torch(python, base_variables(python, "cpu") | variables, Path("/"))[0]


def _find_torch(python: Path, variables: dict[str, str], folder: Path) -> tuple[str | None, str | None]:
    try:
        output = subprocess.check_output(
            [python, "-c", _FIND_TORCH], env=variables, cwd=folder, stdin=subprocess.DEVNULL, timeout=_SECONDS
        )
        origin, user_site = ast.literal_eval(output.strip().rpartition(b"\n")[2].decode())
    except (subprocess.SubprocessError, SyntaxError, ValueError, TypeError) as error:
        raise CompilewatchError(f"--python: {python} does not run as a Python 3 interpreter") from error
    return origin, user_site


def _named(origin: str | None) -> str:
    return f"torch from {Path(origin).parent}" if origin else "no torch"
