"""What the benchmarks of judging share: their scripts, and running them with compilewatch and without."""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from compilewatch_common.bugs import load_bug
from compilewatch_common.catalog import bug_files
from compilewatch_common.resources import BUNDLED_CATALOG
from compilewatch_worker.system.confinement import base_variables, folder_variables

Rows = dict[str, dict[str, Any]]
"""What `check --json` prints, by bug."""


@dataclass
class Rig:
    python: Path
    scripts: list[Path]
    jobs: int
    folder: Path

    def run(self, *arguments: object) -> tuple[float, str]:
        """Time a command of ours, which shares its data folder with the others, and return its output."""
        options = "--python", self.python, "--jobs", self.jobs, "--data", self.folder / "data", "--json"
        command = [sys.executable, "-m", "compilewatch", *map(str, (*arguments, *options))]
        started = time.perf_counter()
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if not done.stdout:
            sys.exit(done.stderr)
        return time.perf_counter() - started, done.stdout

    def check(self, *options: str) -> tuple[float, Rows]:
        """Time `check` on the scripts, and return its rows."""
        seconds, output = self.run("check", *self.scripts, *options)
        rows = {row["bug"]: row for row in map(json.loads, output.splitlines())}
        if len(rows) != len(self.scripts) or any(row["verdict"] == "infra" for row in rows.values()):
            sys.exit("check did not judge every script")
        return seconds, rows

    def plain(self, shares_cache: bool = True) -> float:
        """Time plain Python on the scripts. The shared cache stays for the next call."""

        def run(script: Path) -> None:
            cache = self.folder / "plain" if shares_cache else Path(tempfile.mkdtemp(dir=self.folder))
            cache.mkdir(exist_ok=True)
            variables = base_variables(self.python, "cpu") | folder_variables(cache)
            subprocess.run([self.python, script], env=variables, cwd=cache, capture_output=True, check=False)

        started = time.perf_counter()
        with ThreadPoolExecutor(self.jobs) as pool:
            list(pool.map(run, self.scripts))
        return time.perf_counter() - started


def parser(description: str | None, every: int) -> argparse.ArgumentParser:
    """Make a parser with the options that `rigged` reads."""
    made = argparse.ArgumentParser(description=description)
    made.add_argument("scripts", nargs="*", type=Path, help="By default, bugs of the bundled catalog.")
    made.add_argument("--python", type=Path, required=True, help="That of a virtual environment with torch.")
    made.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    made.add_argument("--every", type=int, default=every, help="Take one in so many of the catalog's bugs.")
    return made


@contextlib.contextmanager
def rigged(options: argparse.Namespace) -> Iterator[Rig]:
    """Yield a rig with empty caches."""
    scripts = [script.absolute() for script in options.scripts] or _catalog()[:: options.every]
    python = options.python.absolute()
    with tempfile.TemporaryDirectory() as folder:
        # So that no way pays for compiling torch's bytecode.
        subprocess.run([python, "-c", "import torch._inductor.compile_fx"], check=True)
        yield Rig(python, scripts, options.jobs, Path(folder))


def require_same_verdicts(one: Rows, other: Rows) -> None:
    """Exit if two runs of `check` disagree."""
    facts = ({(bug, row["verdict"], row["kind"]) for bug, row in rows.items()} for rows in (one, other))
    if differing := set.symmetric_difference(*facts):
        sys.exit(f"the verdicts differ: {sorted(differing, key=str)}")


def _catalog() -> list[Path]:
    """List the CPU bugs that plain Python can run with torch alone, less those whose bug is a hang."""
    metas = {path: load_bug(path).meta for path in bug_files([BUNDLED_CATALOG])}
    return [
        path
        for path, meta in metas.items()
        if "cpu" in meta.expected_on
        and not (meta.reported_kind == "timeout" or meta.dependencies or meta.models or meta.test)
    ]
