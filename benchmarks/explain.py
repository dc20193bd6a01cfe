"""How often `explain` brings a fault in a real model down to a short script, beside torch's own minifier.

    python benchmarks/explain.py --python VENV/bin/python [--jobs N] [--seconds N] [NUMBER...]

The interpreter needs torch and transformers. Each of twenty faults is planted in a copy of its torch. Each
tool gets one core and the same time. A script counts if it is short and names the operator. Ours must also
fail its own assertion on the faulty build, and pass on the sound one.
"""

import argparse
import contextlib
import os
import queue
import re
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from planted_faults import FAULTS, Fault

from compilewatch_common.bugs import Bug
from compilewatch_common.explanations import Explanation
from compilewatch_common.overlays import pack
from compilewatch_common.settings import load_settings
from compilewatch_common.targets import CommitOverlay
from compilewatch_common.tasks import Explain, Judge
from compilewatch_worker.builds.existing import packages_folder
from compilewatch_worker.builds.store import Installed
from compilewatch_worker.builds.views import overlaid
from compilewatch_worker.explaining.trials import Follower
from compilewatch_worker.running.worker import Setup, Worker
from compilewatch_worker.system.confinement import base_variables, folder_variables

MOST_LINES = 25
_NO_GRAPH_CACHES = {"TORCHINDUCTOR_FX_GRAPH_CACHE": "0", "TORCHINDUCTOR_AUTOGRAD_CACHE": "0"}
_MINIFY = """import pathlib, runpy, sys, torch, torch._dynamo.config as config
config.repro_after, config.repro_level = "aot", 4
def run(path, *arguments):
    sys.argv = [path, *arguments]
    try:
        runpy.run_path(path, run_name="__main__")
    except BaseException as error:
        print(type(error).__name__)
run("model.py")
for launcher in list(pathlib.Path().rglob("minifier_launcher.py"))[:1]:
    config.repro_after = None
    torch._dynamo.reset()
    run(str(launcher), "minify", "--no-isolate")
"""


class Row(NamedTuple):
    bug: Bug | None
    is_good: bool
    seconds: float
    detail: str


def ours(worker: Worker, python: Path, fault: Fault, overlay: CommitOverlay, seconds: float) -> Row:
    """Explain the fault. The time is that until the script was last made smaller."""
    marks, scripts = [time.monotonic()], set()

    def found(best: Explanation) -> None:
        if best.repro not in scripts:
            scripts.add(best.repro)
            marks.append(time.monotonic())

    task = Explain(bug=Bug(id="model", script=fault.script), seconds=seconds)
    result = worker.study(Setup(python, "cpu", overlay), task, lambda _: None, Follower(found=found))
    best = Explain.read(result)
    if not (best.reduced and (bug := best.as_bug())):
        return Row(None, False, time.monotonic() - marks[0], best.reason)
    lines = bug.code.count("\n")
    is_good = lines <= MOST_LINES and fault.operator in best.operators and best.checks_itself
    return Row(bug, is_good, marks[-1] - marks[0], f"{lines} lines, {best.operators}, {best.culprit}")


def minifier(python: Path, fault: Fault, overlay: CommitOverlay, seconds: float, kept: Path) -> Row:
    """Run torch's minifier. Its script counts if the graph alone is short, and has the planted operator."""
    variables = base_variables(python, "cpu") | folder_variables(kept) | _NO_GRAPH_CACHES
    with (
        overlaid(Installed(kept, python), overlay, packages_folder(python, {})) as view,
        tempfile.TemporaryDirectory() as folder,
    ):
        Path(folder, "model.py").write_text(fault.script)
        variables["PYTHONPATH"] = os.pathsep.join(map(str, view.import_first))
        started, output = time.monotonic(), "out of time"
        with contextlib.suppress(subprocess.TimeoutExpired):
            command = [str(python), "-c", _MINIFY]
            done = subprocess.run(
                command,
                env=variables,
                cwd=folder,
                capture_output=True,
                text=True,
                timeout=seconds,
                check=False,
            )
            output = done.stdout.strip().rpartition("\n")[2]
        taken, repro = time.monotonic() - started, Path(folder, "repro.py")
        script = repro.read_text() if repro.exists() else ""
    if not script:
        return Row(None, False, taken, f"no script: {output or 'it saw nothing'}")
    calls = re.findall(r"= torch\.ops\.\w+\.(\w+)", script)
    names = {fault.operator, fault.target.partition(".")[0]}
    is_good = len(calls) <= MOST_LINES and not names.isdisjoint(calls)
    return Row(
        None, is_good, taken, f"{script.count(chr(10))} lines, {len(calls)} calls {calls[:4]}, {output}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("numbers", nargs="*", type=int, default=range(1, len(FAULTS) + 1))
    parser.add_argument("--python", type=Path, required=True)
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--seconds", type=float, default=180)
    options = parser.parse_args()
    python = options.python.absolute()
    packages = packages_folder(python, {})
    with contextlib.ExitStack() as stack:
        data = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        idle: queue.SimpleQueue[tuple[Worker, Path]] = queue.SimpleQueue()
        for slot in range(options.jobs):
            (data / str(slot)).mkdir()
            worker = stack.enter_context(contextlib.closing(Worker(load_settings(data=data, jobs=1))))
            idle.put((worker, data / str(slot)))

        def measure(number: int) -> tuple[Row, Row]:
            fault, (worker, kept) = FAULTS[number - 1], idle.get()
            file, code = fault.plant
            overlay = CommitOverlay(
                sha=f"fault {number}", files={file: pack((packages / file).read_bytes() + code.encode())}
            )
            rows = (
                ours(worker, python, fault, overlay, options.seconds),
                minifier(python, fault, overlay, options.seconds, kept),
            )
            idle.put((worker, kept))
            lines = (
                f"  {'good' if row.is_good else 'miss'} {row.seconds:4.0f} s  {row.detail}" for row in rows
            )
            print(f"{number} {fault}", *lines, sep="\n", flush=True)
            return rows

        with ThreadPoolExecutor(options.jobs) as pool:
            mine, theirs = map(list, zip(*pool.map(measure, options.numbers), strict=True))
        tasks = [Judge(bug=row.bug) for row in mine if row.is_good and row.bug]
        sound = [
            Judge.read(result).verdict
            for _, result in idle.get()[0].attempt_all(Setup(python, "cpu"), tasks, print)
        ]
    counts = {"explain": sound.count("pass"), "torch's minifier": sum(row.is_good for row in theirs)}
    for (name, count), rows in zip(counts.items(), (mine, theirs), strict=True):
        median = statistics.median(row.seconds for row in rows)
        print(f"{name}: {count} of {len(rows)}, in a median of {median:.0f} s")


if __name__ == "__main__":
    main()
