"""Explains every bundled bug that fails on one build, and holds each explanation to what it says.

    python benchmarks/explain_catalog.py --python VENV/bin/python --out FOLDER [--fixed PYTHON] [BUG...]

Without ids, the bugs are those whose last bundled run on that version failed. Each repro is run outside
compilewatch by the interpreter itself, where it must fail, and again with compiling and exporting taken
out, where it must pass. With `--fixed`, it must also pass on that interpreter wherever its original does.
FOLDER gets a file for each bug. A bug that has one already is not explained again.
"""

import argparse
import contextlib
import gzip
import json
import os
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from compilewatch_common import handouts
from compilewatch_common.bugs import SCRIPT_NAME, Bug
from compilewatch_common.catalog import load_catalog
from compilewatch_common.explanations import Explanation
from compilewatch_common.resources import BUNDLED_CATALOG, BUNDLED_HISTORY
from compilewatch_common.settings import load_settings
from compilewatch_common.tasks import Explain, Judge
from compilewatch_worker import harness
from compilewatch_worker.explaining.culprit_search import NOTHING_COMPILED
from compilewatch_worker.running.worker import Setup, Worker

_UNCOMPILED = """import importlib, runpy, sys, torch
sys.path.append({folder!r})
from harness import unexported
sys.path.pop()
torch.compile = lambda model=None, **_: model if model is not None else (lambda later: later)
unexported.install(lambda name, replace: replace(importlib.import_module(name)))
runpy.run_path({script!r}, run_name="__main__")
"""
_SECONDS = 300


def failing_on(python: Path, bugs: dict[str, Bug]) -> list[str]:
    asking = [
        str(python),
        "-c",
        "import importlib.metadata as m; print(m.version('torch').partition('+')[0])",
    ]
    version = subprocess.run(asking, capture_output=True, text=True, check=True).stdout.strip()
    with gzip.open(BUNDLED_HISTORY, "rt") as lines:
        runs = [each for each in map(json.loads, lines) if each.get("type") == "run"]
    last = {run["bug"]: run for run in runs if (run["channel"], run["build"]) == ("release-cpu", version)}
    return [name for name, run in last.items() if name in bugs and run["verdict"] == "fail"]


def exit_status(python: Path, found: Explanation, cache: Path, is_compiled: bool) -> int:
    """Run a repro as a maintainer would, from the files that `explain --out` writes."""
    bug = found.as_bug()
    uncompiled = _UNCOMPILED.format(folder=str(Path(harness.__file__).parents[1]), script=SCRIPT_NAME)
    variables = os.environ | (bug.meta.env if bug else {}) | {"TORCHINDUCTOR_CACHE_DIR": str(cache)}
    with tempfile.TemporaryDirectory() as folder:
        for name, content in handouts.all_files(found, "").items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(content)
        command = [str(python), *([SCRIPT_NAME] if is_compiled else ["-c", uncompiled])]
        done = subprocess.run(
            command, cwd=folder, env=variables, capture_output=True, timeout=_SECONDS, check=False
        )
    return done.returncode


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bugs", nargs="*")
    parser.add_argument("--python", type=Path, required=True)
    parser.add_argument("--fixed", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seconds", type=float, default=150)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--no-plain", action="store_true", help="Only explain.")
    options = parser.parse_args()
    python, out, bugs = (
        options.python.absolute(),
        options.out.absolute(),
        load_catalog([BUNDLED_CATALOG]).bugs,
    )
    names = options.bugs or failing_on(python, bugs)
    out.mkdir(parents=True, exist_ok=True)
    settings = load_settings(data=out / "data", channel=[])
    with contextlib.closing(Worker(settings)) as worker:
        tasks = [
            Explain(bug=bugs[n], seconds=options.seconds) for n in names if not (out / f"{n}.json").exists()
        ]
        started = time.monotonic()
        for task, result in (
            worker.attempt_all(Setup(python, options.device), tasks, lambda _: None) if tasks else ()
        ):
            each = Explain.read(result)
            (out / f"{task.bug.id}.json").write_text(each.model_dump_json())
            print(
                f"{time.monotonic() - started:.0f} s {task.bug.id}: {each.culprit} | {each.workaround}",
                flush=True,
            )
        every = {name: Explanation.model_validate_json((out / f"{name}.json").read_text()) for name in names}
        found = {name: each for name, each in every.items() if each.verdict == "fail"}
        counts = {"fail": list(found)} | _counts(found)
        if options.fixed:
            counts |= _on_fixed(worker, Setup(options.fixed.absolute(), options.device), bugs, found)
    if not options.no_plain:
        with ThreadPoolExecutor(settings.jobs) as pool:
            for label, is_compiled in (("fail under plain Python", True), ("pass uncompiled", False)):
                statuses = pool.map(
                    lambda each, how=is_compiled: exit_status(python, each, out / "cache", how),
                    found.values(),
                )
                counts[label] = [
                    name for name, status in zip(found, statuses, strict=True) if bool(status) == is_compiled
                ]
    for label, some in counts.items():
        others = sorted(set(names) - set(some))
        print(
            f"{len(some)} of {len(names)} {label}"
            + f"; not {' '.join(others)}" * (0 < len(others) < len(some))
        )
    lines = [bug.code.count("\n") for each in found.values() if (bug := each.as_bug())]
    print(f"A repro has {statistics.median(lines):.0f} lines in the median, and {max(lines)} at most.")


def _counts(found: dict[str, Explanation]) -> dict[str, list[str]]:
    tests = {
        "were reduced": lambda each: each.reduced,
        "say that they check themselves": lambda each: each.checks_itself,
        "have a culprit below the layer": lambda each: each.culprit.is_found,
        "have a workaround": lambda each: each.workaround,
        "have one that leaves something compiled": lambda each: (
            each.workaround and NOTHING_COMPILED not in each.notes
        ),
        "were done within the budget": lambda each: not any("budget ended" in note for note in each.notes),
    }
    return {label: [name for name, each in found.items() if test(each)] for label, test in tests.items()}  # type: ignore[no-untyped-call]


def _on_fixed(
    worker: Worker, setup: Setup, bugs: dict[str, Bug], found: dict[str, Explanation]
) -> dict[str, list[str]]:
    def passing(scripts: dict[str, Bug]) -> list[str]:
        names = {(task := Judge(bug=bug)).id: (name, task) for name, bug in scripts.items()}
        results = worker.attempt_all(setup, [task for _, task in names.values()], lambda _: None)
        return [names[task.id][0] for task, result in results if Judge.read(result).verdict == "pass"]

    fixed = passing({name: bugs[name] for name in found})
    repros = passing({name: bug for name in fixed if (bug := found[name].as_bug())})
    print("The original passes on the fixed build, and the repro does not:", sorted(set(fixed) - set(repros)))
    return {"pass on the fixed build": fixed, "do so with their repro too": repros}


if __name__ == "__main__":
    main()
