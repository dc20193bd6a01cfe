"""The installation's state as Prometheus metrics.

It is read from the database, so every server gives the same answer, and never from the table of runs.
"""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from sqlalchemy import func, select, text
from sqlalchemy.orm import Session

from compilewatch_common.versions import version_key
from compilewatch_server.alerts.log import count_undelivered
from compilewatch_server.db.engine import Database
from compilewatch_server.db.models import (
    BisectionRow,
    BugRow,
    BuildRow,
    ChangeRow,
    ChannelRow,
    EventRow,
    LogRow,
    QueueRow,
    StandingRow,
)
from compilewatch_server.store import activity
from compilewatch_server.store.activity import job_counts
from compilewatch_server.store.set_aside import set_aside

_SQLITE_BYTES = text("SELECT page_count * page_size FROM pragma_page_count(), pragma_page_size()")
_POSTGRESQL_BYTES = text("SELECT pg_database_size(current_database())")


class StateCollector(Collector):
    def __init__(self, database: Database) -> None:
        self._database = database

    def collect(self) -> list[Metric]:
        with self._database.read() as session:
            size = session.scalar(_SQLITE_BYTES if self._database.is_sqlite else _POSTGRESQL_BYTES)
            storage = _gauge("database_bytes", "The size of the database.", [(size,)])
            return [*_findings(session), *_channels(session), *_work(session), storage]


def _findings(session: Session) -> Iterator[Metric]:
    bugs = select(func.count()).select_from(BugRow).where(BugRow.in_catalog)
    yield _gauge("catalog_bugs", "Bugs in the catalog.", session.execute(bugs))
    keys: list[Any] = [StandingRow.channel, StandingRow.status]
    statuses = select(*keys, func.count()).join_from(StandingRow, BugRow).where(BugRow.in_catalog)
    yield _gauge("bugs", "Bugs by status.", session.execute(statuses.group_by(*keys)), "channel", "status")
    keys = [ChangeRow.channel, ChangeRow.type, ChangeRow.state]
    changes = select(*keys, func.count()).join_from(ChangeRow, BugRow).group_by(*keys)
    rows = session.execute(changes.where(ChangeRow.revision == BugRow.revision))
    yield _gauge("changes", "Changes of bugs' present revisions.", rows, "channel", "type", "state")
    stages = select(BisectionRow.stage, func.count()).group_by(BisectionRow.stage)
    yield _gauge("bisections", "Bisections by stage.", session.execute(stages), "stage")
    newest = session.scalar(select(func.max(EventRow.id))) or 0
    yield CounterMetricFamily("compilewatch_events", "Entries in the feed of events.", newest)
    yield _gauge("undelivered_alerts", "Alerts being tried or given up.", [(count_undelivered(session),)])


def _channels(session: Session) -> Iterator[Metric]:
    polled = select(ChannelRow.name, ChannelRow.problem.is_(None)).where(ChannelRow.polled_at.is_not(None))
    yield _gauge("channel_up", "1 if the index answered when last asked.", session.execute(polled), "channel")
    builds = session.execute(select(BuildRow.id, BuildRow.channel, BuildRow.version))
    ids = {row.channel: row.id for row in sorted(builds, key=lambda row: version_key(row.version))}
    facts = select(BuildRow.channel, BuildRow.first_seen_at, BuildRow.tally)
    newest = session.execute(facts.where(BuildRow.id.in_(ids.values()))).all()
    seen = [(channel, moment) for channel, moment, _ in newest]
    yield _gauge("newest_build_timestamp_seconds", "When the newest build was first seen.", seen, "channel")
    marks = [(channel, mark, count) for channel, _, tally in newest for mark, count in tally.items()]
    yield _gauge("newest_build_bugs", "Bugs by their mark on the newest build.", marks, "channel", "mark")


def _work(session: Session) -> Iterator[Metric]:
    keys = (QueueRow.channel, QueueRow.urgency)
    planned = session.execute(select(*keys, func.sum(QueueRow.runs)).group_by(*keys))
    yield _gauge("planned_runs", "Runs that are due.", planned, "channel", "urgency")
    waiting = select(func.count()).select_from(BugRow).where(BugRow.input_version != BugRow.assessed_version)
    yield _gauge("unassessed_bugs", "Bugs with runs that their status lacks.", session.execute(waiting))
    latest = session.execute(select(func.max(LogRow.used_at)))
    yield _gauge("last_result_timestamp_seconds", "When a result was last stored.", latest)
    # Zeros are given, so that a rule can ask whether no worker is left.
    workers = {(device, state): 0 for device in ("cpu", "cuda") for state in ("idle", "busy", "refusing")}
    for worker in activity.live_workers(session):
        for device in worker.devices.split():
            workers[device, "refusing" if worker.problem else "busy" if worker.activity else "idle"] += 1
    counts = [(*key, count) for key, count in workers.items()]
    yield _gauge("workers", "Workers heard from lately.", counts, "device", "state")
    jobs = [(*key, count) for key, count in job_counts(session).items()]
    yield _gauge("jobs", "Jobs handed out.", jobs, "device", "state")
    yield _gauge("set_aside", "Tasks and builds that kept killing workers.", [(len(set_aside(session)),)])


def _gauge(name: str, meaning: str, rows: Iterable[Sequence[Any]], *labels: str) -> Metric:
    """Make a gauge from rows of label values and a value. A row without a value is left out."""
    family = GaugeMetricFamily(f"compilewatch_{name}", meaning, labels=labels)
    for *keys, value in rows:
        if value is not None:
            family.add_metric(keys, value.timestamp() if isinstance(value, datetime) else float(value))
    return family
