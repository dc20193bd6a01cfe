"""The ingest half of fleet.py: the bundled sweep's results, posted again for a catalog of copies."""

import gzip
import json
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from statistics import mean

import httpx
from fleet_rig import Rig, wait_until
from sqlalchemy import func, select

from compilewatch_common.fleet import RESULTS_PATH, Receipt
from compilewatch_common.outcomes import Outcome
from compilewatch_common.resources import BUNDLED_HISTORY
from compilewatch_common.settings import ChannelSettings, load_settings
from compilewatch_common.tasks import Reply
from compilewatch_server.analysis.bug_analysis import Urgency
from compilewatch_server.db.models import BugRow, BuildRow, PointRow, RunRow
from compilewatch_server.work.builds import build_spec
from compilewatch_server.work.jobs import make_job
from compilewatch_server.work.ledger import Ledger
from compilewatch_server.work.runs import BuildRuns, RunOrder
from compilewatch_server.work.sharing import Share
from compilewatch_server.work.source import Batch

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
    source = BuildRuns(rig.database, load_settings(), threading.Event(), threading.Event())
    ledger, versions = Ledger(rig.database, [source]), {row.id: row.input_version for row in bugs}
    for number, build in enumerate(builds):
        spec, orders = (
            build_spec(build, ChannelSettings(name=build.channel)),
            [RunOrder(row.id) for row in bugs],
        )
        batch = Batch(source, spec, Urgency.BACKFILL, orders)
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
