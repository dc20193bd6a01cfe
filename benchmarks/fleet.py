"""How a fleet scales, and how fast its server takes results.

    python benchmarks/fleet.py --database postgresql://... --broker redis://... [scaling] [ingest]

Each measurement makes a database of its own on that PostgreSQL, and drops it. Give it a Redis that no other
fleet uses. The server and the workers are the real commands; only a repro's execution is replaced by a wait.
"""

import argparse
import gzip
import json
import os
import sys
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from statistics import mean

import httpx
from fleet_rig import Rig, rig_on, wait_until
from sqlalchemy import func, select

from compilewatch.main import app
from compilewatch_common.fleet import RESULTS_PATH, Receipt
from compilewatch_common.jobs import Job, Reporter
from compilewatch_common.outcomes import Outcome
from compilewatch_common.resources import BUNDLED_HISTORY
from compilewatch_common.settings import ChannelSettings, load_settings
from compilewatch_common.tasks import Reply
from compilewatch_server.analysis.bug_analysis import Urgency
from compilewatch_server.db.models import BugRow, BuildRow, JobRow, PointRow, RunRow, WorkerRow
from compilewatch_server.work.dispatcher import make_job
from compilewatch_server.work.ledger import Ledger
from compilewatch_server.work.runs import BuildRuns, RunOrder
from compilewatch_server.work.sharing import Share
from compilewatch_server.work.source import Batch, build_spec
from compilewatch_worker.running.worker import Worker

BUGS, BUILDS, SENDERS = 2000, 10, 16


def sweep_seconds(rig: Rig, workers: int, bugs: int, wait: float) -> tuple[float, float]:
    """From a build's appearing on the index until its last result is stored, and until it is assessed."""
    rig.write_bugs(bugs)
    rig.serve()
    for _ in range(workers):
        rig.start(__file__, "--as-worker", str(wait))
    fit_workers = select(func.count()).where(WorkerRow.problem.is_(None))
    wait_until(lambda: rig.read(fit_workers) == workers and rig.is_assessed())
    time.sleep(5)  # They report just before they load Celery's consumer.
    began = time.monotonic()
    rig.publish("2.14.0.dev20260101")
    wait_until(lambda: rig.count(RunRow) >= bugs)
    stored = time.monotonic() - began
    wait_until(lambda: not rig.count(JobRow) and rig.is_assessed())
    assert rig.count(RunRow) == bugs
    return stored, time.monotonic() - began


def ingest(rig: Rig, per_request: int) -> str:
    """Post the bundled sweep's results again for a catalog of copies, and say how fast they were taken."""
    originals = rig.write_bugs(BUGS)
    for day in range(1, BUILDS + 1):
        rig.publish(f"2.14.0.dev202601{day:02}")
    server = rig.serve()
    wait_until(lambda: rig.count(BuildRow) == BUILDS and rig.is_assessed())
    results = _results(rig, originals)
    parts = (results[start : start + per_request] for start in range(0, len(results), per_request))
    bodies = [f'{{"results":[{",".join(part)}]}}'.encode() for part in parts]
    headers = {"Authorization": f"Bearer {rig.token}", "Content-Type": "application/json"}
    client = rig.enter_context(httpx.Client(base_url=rig.site, headers=headers, timeout=60))

    def post(body: bytes) -> int:
        return Receipt(**client.post(RESULTS_PATH, content=body).raise_for_status().json()).stored

    with ThreadPoolExecutor(SENDERS) as pool:
        began, used = time.monotonic(), sum(server.cpu_times()[:2])
        stored = sum(pool.map(post, bodies))
        seconds, used = time.monotonic() - began, sum(server.cpu_times()[:2]) - used
    assessed = rig.read(select(func.count(PointRow.bug_id.distinct())))
    assert stored == rig.count(RunRow) == len(results)
    wait_until(rig.is_assessed)
    return (
        f"ingest: {stored:,} results of {mean(map(len, results)):,.0f} bytes in {seconds:.1f} s, "
        f"{stored / seconds:,.0f} a second, on {used / seconds:.0%} of a core; "
        f"{assessed:,} bugs assessed meanwhile, "
        f"and all {BUGS:,} up to date {time.monotonic() - began - seconds:.0f} s later"
    )


def _results(rig: Rig, originals: dict[str, str]) -> list[str]:
    """Each has its ticket, a real environment, and a real log that is made unique."""
    recorded, results = _recorded(), []
    with rig.database.read() as session:
        bugs, builds = session.scalars(select(BugRow)).all(), session.scalars(select(BuildRow)).all()
    everywhere = max(recorded.values(), key=len)
    source = BuildRuns(rig.database, load_settings(), threading.Event(), threading.Event())
    ledger, versions = Ledger(rig.database, [source]), {row.id: row.input_version for row in bugs}
    for number, build in enumerate(builds):
        spec = build_spec(build, ChannelSettings(name=build.channel))
        batch = Batch(source, spec, Urgency.BACKFILL, [RunOrder(row.id) for row in bugs])
        job = ledger.open(make_job(rig.database, batch), Share(batch), versions)
        assert job
        for task in job.tasks:
            outcomes = recorded[originals[task.bug.id]]
            outcome = outcomes[number * len(outcomes) // BUILDS]
            unique = {"log": f"{outcome.log}{task.id}\n", "environment": everywhere[number].environment}
            results.append(Reply.to(task, outcome.model_copy(update=unique)).model_dump_json())
    return results


def _recorded() -> dict[str, list[Outcome]]:
    outcomes, environments = defaultdict(list), {}
    with gzip.open(BUNDLED_HISTORY, "rt") as lines:
        for line in map(json.loads, lines):
            if line.get("type") == "environment":
                environments[line["id"]] = line["facts"]
            elif line.get("type") == "run":
                outcome = Outcome(
                    **line | {"type": "outcome", "environment": environments[line["environment_id"]]}
                )
                outcomes[line["bug"]].append(outcome)
    return outcomes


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
