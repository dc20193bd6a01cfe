"""Verdicts per core-hour: `compilewatch check` beside running each script with plain Python.

    python benchmarks/harness.py --python VENV/bin/python [--jobs N] [--quick] [SCRIPT...]

With no scripts it takes the bundled catalog's CPU bugs, less those whose bug is a hang. Every way starts
from empty caches and gets the same number of cores and one thread per script.
"""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from compilewatch.check import in_order
from compilewatch_common.bugs import load_bug
from compilewatch_common.catalog import bug_files
from compilewatch_common.overlays import pack
from compilewatch_common.resources import BUNDLED_CATALOG
from compilewatch_common.settings import load_settings
from compilewatch_common.targets import CommitOverlay
from compilewatch_common.tasks import Judge
from compilewatch_worker.builds.existing import packages_folder
from compilewatch_worker.running.worker import Setup, Worker
from compilewatch_worker.system.confinement import base_variables, folder_variables

_EDITED = "torch/_dynamo/utils.py"


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def plain(python: Path, scripts: list[Path], jobs: int, share_cache: bool) -> None:
    with tempfile.TemporaryDirectory() as root:

        def run(script: Path) -> None:
            folder = Path(root if share_cache else tempfile.mkdtemp(dir=root))
            variables = base_variables(python, "cpu") | folder_variables(folder)
            subprocess.run([python, script], env=variables, cwd=folder, capture_output=True, check=False)

        with ThreadPoolExecutor(jobs) as pool:
            list(pool.map(run, scripts))


def check(python: Path, scripts: list[Path], jobs: int) -> None:
    with tempfile.TemporaryDirectory() as data:
        options = ["--python", str(python), "--jobs", str(jobs), "--data", data, "--json"]
        command = [sys.executable, "-m", "compilewatch", "check", *map(str, scripts), *options]
        lines = subprocess.run(command, capture_output=True, text=True, check=False).stdout.splitlines()
    if len(lines) != len(scripts) or any('"verdict": "infra"' in line for line in lines):
        sys.exit("check did not judge every script")


def second_build(python: Path, scripts: list[Path], jobs: int) -> float:
    """Time the verdicts on a build that differs from one judged before only in a Python file."""
    tasks = [Judge(bug=load_bug(script), reuses_kernels=True) for script in scripts]
    edited = (packages_folder(python, {}) / _EDITED).read_bytes() + b"\n# Another night.\n"
    verdicts = []
    with tempfile.TemporaryDirectory() as data:
        for overlay in (None, CommitOverlay(sha="next", files={_EDITED: pack(edited)})):
            started = time.perf_counter()
            with contextlib.closing(Worker(load_settings(data=Path(data), jobs=jobs))) as worker:
                judged = worker.attempt_all(Setup(python, "cpu", overlay), tasks, lambda _: None)
                verdicts.append(
                    {task.bug.id: (Judge.read(r).verdict, Judge.read(r).kind) for task, r in judged}
                )
    if verdicts[0] != verdicts[1]:
        sys.exit(f"the second build's verdicts differ: {verdicts[0].items() ^ verdicts[1].items()}")
    return time.perf_counter() - started


def extras(python: Path, scripts: list[Path], jobs: int) -> None:
    """Measure what a sweep adds to the verdict, over a sample of the scripts, on a warm build."""
    bugs = [load_bug(script) for script in scripts[::4]]
    ways = {
        "verdict alone": [Judge(bug=bug) for bug in bugs],
        "with steady-state timings": [Judge(bug=bug, timed=True) for bug in bugs],
        "with the failing layer": [Judge(bug=bug, finds_layer=True) for bug in bugs],
        "confirmation in a fresh interpreter": [Judge(bug=bug, fresh=True) for bug in bugs],
    }
    with (
        tempfile.TemporaryDirectory() as data,
        contextlib.closing(Worker(load_settings(data=Path(data), jobs=jobs))) as worker,
    ):
        list(in_order(worker, Setup(python, "cpu"), [Judge(bug=bugs[0])], lambda _: None))
        times = {
            name: seconds(partial(list, in_order(worker, Setup(python, "cpu"), tasks, lambda _: None)))
            for name, tasks in ways.items()
        }
    for name, taken in times.items():
        print(f"{name:<38}{taken:7.1f} s for {len(bugs)}  {taken / times['verdict alone']:5.2f}x the verdict")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scripts", nargs="*", type=Path)
    parser.add_argument("--python", type=Path, required=True)
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--quick", action="store_true", help="Stop after the shared cache.")
    options = parser.parse_args()
    python, jobs = options.python.absolute(), options.jobs
    scripts = [script.absolute() for script in options.scripts] or [
        path
        for path in bug_files([BUNDLED_CATALOG])
        if "cpu" in (meta := load_bug(path).meta).expected_on and meta.reported_kind != "timeout"
    ]
    check(python, scripts[:1], 1)  # So that no way pays for compiling torch's bytecode.
    ours = seconds(partial(check, python, scripts, jobs))
    print(f"{len(scripts)} scripts, {jobs} at a time")
    ways: dict[str, Callable[[], float]] = {
        "compilewatch check": lambda: ours,
        "the same on a second build": partial(second_build, python, scripts, jobs),
        "(b) python, one shared cache": lambda: seconds(partial(plain, python, scripts, jobs, True)),
        "(a) python, empty cache": lambda: seconds(partial(plain, python, scripts, jobs, False)),
    }
    for name, measure in list(ways.items())[: 3 if options.quick else None]:
        taken = measure()
        rate = len(scripts) * 3600 / taken / jobs
        print(f"{name:<38}{taken:7.1f} s {rate:6.0f} verdicts per core-hour {taken / ours:5.1f}x", flush=True)
    if not options.quick:
        extras(python, scripts, jobs)


if __name__ == "__main__":
    main()
