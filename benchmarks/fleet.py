"""How a fleet scales, and how fast its server takes results.

    python benchmarks/fleet.py --database postgresql://... --broker redis://... [scaling] [ingest]

Each measurement makes a database of its own on that PostgreSQL, and drops it. Give it a Redis that no other
fleet uses. The server and the workers are the real commands; only a repro's execution is replaced by a wait.
"""

import argparse
import os
import sys
import time

from fleet_ingest import ingest
from fleet_rig import Rig, rig_on, wait_until
from sqlalchemy import func, select

from compilewatch.main import app
from compilewatch_common.jobs import Job, Reporter
from compilewatch_common.outcomes import Outcome
from compilewatch_server.db.models import JobRow, RunRow, WorkerRow
from compilewatch_worker.running.worker import Worker


def sweep_seconds(rig: Rig, workers: int, bugs: int, wait: float) -> tuple[float, float]:
    """From a build's appearing on the index until its last result is stored, and until it is assessed."""
    rig.write_bugs(bugs)
    rig.serve()
    for _ in range(workers):
        rig.start(__file__, "--as-worker", str(wait))
    wait_until(
        lambda: (
            rig.read(select(func.count()).where(WorkerRow.problem.is_(None))) == workers and rig.is_assessed()
        )
    )
    time.sleep(5)  # They report just before they load Celery's consumer.
    began = time.monotonic()
    rig.publish("2.14.0.dev20260101")
    wait_until(lambda: rig.count(RunRow) >= bugs)
    stored = time.monotonic() - began
    wait_until(lambda: not rig.count(JobRow) and rig.is_assessed())
    assert rig.count(RunRow) == bugs
    return stored, time.monotonic() - began


def work_by_waiting(seconds: float) -> None:
    def run(_: Worker, job: Job, reporter: Reporter) -> None:
        for task in job.tasks:
            time.sleep(seconds)
            reporter.result(task, Outcome(verdict="pass", graphs=1, log=f"pass: {task.bug.id}\n"))

    Worker.run = run  # type: ignore[method-assign,assignment]
    app(["worker"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["scaling", "ingest"], help="scaling, ingest or both")
    parser.add_argument("--database", required=True)
    parser.add_argument("--broker", required=True)
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 16])
    parser.add_argument("--bugs", type=int, default=800)
    parser.add_argument("--wait", type=float, default=0.5, help="seconds that a run takes")
    parser.add_argument("--per-request", type=int, default=32, help="results; a worker posts up to 500")
    options = parser.parse_args()
    if "scaling" in options.parts:
        times = []
        for count in options.workers:
            with rig_on(options.database, options.broker) as rig:
                times.append(sweep_seconds(rig, count, options.bugs, options.wait))
            stored, assessed = (
                f"{t:.1f} s ({one / t:.1f}x)" for one, t in zip(times[0], times[-1], strict=True)
            )
            runs = f"{options.bugs} runs of {options.wait} s"
            print(f"{count:3} workers, {runs}: stored in {stored}, assessed in {assessed}; {_load()}")
    if "ingest" in options.parts:
        with rig_on(options.database, options.broker) as rig:
            print(f"{ingest(rig, options.per_request)}; {_load()}")


def _load() -> str:
    return f"load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores"


if __name__ == "__main__":
    work_by_waiting(float(sys.argv[2])) if sys.argv[1:2] == ["--as-worker"] else main()
