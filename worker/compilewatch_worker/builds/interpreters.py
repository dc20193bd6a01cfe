"""Chooses a Python, and with it a wheel, that a torch version can compile with."""

import json
import os
import platform
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from packaging import tags
from packaging.utils import parse_wheel_filename
from packaging.version import Version

from compilewatch_common.targets import BuildSpec, Wheel
from compilewatch_worker.system.machine import InfraError

# Wheels often exist for Pythons that torch.compile rejects. From each torch version on: the newest
# Python 3 minor that it accepts. The oldest is whatever has a wheel.
_NEWEST_PYTHON = {(2, 0): 10, (2, 1): 11, (2, 4): 12, (2, 6): 13, (2, 10): 14, (2, 15): 15}
_OLDEST_PYTHON = 8
_PROBE = """
import json, os, sys, sysconfig
usual = sys.implementation.name == "cpython" and not sysconfig.get_config_var("Py_GIL_DISABLED")
headers = os.path.exists(os.path.join(sysconfig.get_path("include"), "Python.h"))
print(json.dumps([sys.version_info[1] if usual and sys.version_info[0] == 3 else 0, headers]))
"""


@dataclass(frozen=True)
class Choice:
    wheel: Wheel
    python: str
    """A path, or a version for uv to download."""
    minor: int


def choose(build: BuildSpec, configured: list[Path]) -> Choice:
    """Choose a wheel and a Python for a build: our own Python if possible, so that builds differ less."""
    release = Version(build.version).release[:2]
    newest = max(minor for since, minor in _NEWEST_PYTHON.items() if since <= max(release, (2, 0)))
    options = {}
    for minor in sorted(
        range(_OLDEST_PYTHON, newest + 1), key=lambda n: (abs(n - sys.version_info.minor), n)
    ):
        if wheel := wheel_for(build.wheels, minor):
            options[minor] = wheel
    if not options:
        raise InfraError(f"torch {build.version} has no wheel that can compile on {platform.machine()} Linux")
    installed = {_usable_minor(path): path for path in reversed(_candidates(configured))}
    minor = next((minor for minor in options if minor in installed), next(iter(options)))
    return Choice(options[minor], str(installed.get(minor, f"3.{minor}")), minor)


def companions(version: str) -> list[str]:
    """List the packages that compiling needs, though torch does not declare them."""
    release = Version(version).release[:2]
    return ["numpy<2" if release < (2, 3) else "numpy", "setuptools<70" if release < (2, 2) else "setuptools"]


def wheel_for(wheels: list[Wheel], minor: int) -> Wheel | None:
    accepted = {
        *tags.cpython_tags((3, minor), abis=[f"cp3{minor}"]),
        *tags.compatible_tags((3, minor), f"cp3{minor}"),
    }
    return next((wheel for wheel in wheels if parse_wheel_filename(wheel.filename)[3] & accepted), None)


def _candidates(configured: list[Path]) -> list[Path]:
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    on_path = [
        path
        for folder in os.get_exec_path()
        if Path(folder).name != "shims"
        for pattern in ("python3.?", "python3.??")
        for path in sorted(Path(folder).glob(pattern))
    ]
    found = [*configured, Path(sys.executable), *on_path, *sorted(pyenv.glob("versions/3.*/bin/python"))]
    return list(dict.fromkeys(path.resolve() for path in found))


@cache
def _usable_minor(python: Path) -> int | None:
    """Return the minor version of an ordinary CPython 3 that has the C headers for Inductor, else None."""
    try:
        minor, has_headers = json.loads(subprocess.check_output([python, "-I", "-c", _PROBE], timeout=30))
    except (OSError, ValueError, subprocess.SubprocessError):
        return None
    return int(minor) if has_headers else None
