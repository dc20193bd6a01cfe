"""The ingest half of fleet.py: the bundled sweep's results, posted again for a catalog of copies."""

import gzip
import json
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from statistics import mean

import httpx
from fleet_rig import Rig, wait_until
from sqlalchemy import func, select

from compilewatch_common.fleet import RESULTS_PATH, Receipt
from compilewatch_common.jobs import Job, Outcome, Task
from compilewatch_common.resources import BUNDLED_HISTORY
from compilewatch_common.settings import ChannelSettings
from compilewatch_server.db.models import BugRow, BuildRow, PointRow, RunRow
from compilewatch_server.fleet.pending_results import open_job
from compilewatch_server.scheduling.planner import build_spec

BUGS, BUILDS, SENDERS = 2000, 10, 16


def ingest(rig: Rig, per_request: int) -> str:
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
    tasks, news = [Task(bug=row.bug) for row in bugs], {row.id: row.input_version for row in bugs}
    for number, build in enumerate(builds):
        job = Job(build=build_spec(build, ChannelSettings(name=build.channel)), tasks=tasks)
        with rig.database.write() as session:
            assignment = open_job(session, job, None, news)
        assert assignment
        environment = everywhere[number].environment
        for task, ticket in zip(tasks, assignment.tickets, strict=True):
            outcomes = recorded[originals[task.bug.id]]
            outcome = outcomes[number * len(outcomes) // BUILDS]
            unique = {"id": ticket, "log": f"{outcome.log}{ticket}\n", "environment": environment}
            results.append(job.result(task, outcome).model_copy(update=unique).model_dump_json())
    return results


def _recorded() -> dict[str, list[Outcome]]:
    outcomes, environments = defaultdict(list), {}
    with gzip.open(BUNDLED_HISTORY, "rt") as lines:
        for line in map(json.loads, lines):
            if line.get("type") == "environment":
                environments[line["id"]] = line["facts"]
            elif line.get("type") == "run":
                outcome = Outcome(**line | {"environment": environments[line["environment_id"]]})
                outcomes[line["bug"]].append(outcome)
    return outcomes
