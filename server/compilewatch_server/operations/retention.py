"""Deletes runs' logs once they are old. The runs themselves stay."""

import logging
import threading
from datetime import timedelta

from sqlalchemy import CompoundSelect, delete, except_, select, union

from compilewatch_common.settings import Settings
from compilewatch_server.db.engine import Database
from compilewatch_server.db.models import (
    BugRow,
    BuildRow,
    ChangeRow,
    LogRow,
    PointRow,
    RunRow,
    StandingRow,
    now,
)

log = logging.getLogger(__name__)

_INTERVAL_SECONDS = 6 * 3600
_PER_PASS = 200_000
_PER_TRANSACTION = 500
_YIELD_SECONDS = 0.1
"""Between transactions, so that other processes' writers get their turn."""


def step(database: Database, settings: Settings, stopping: threading.Event) -> float:
    """Expire logs once, and return the seconds until the next pass. Safe in any number of processes."""
    return 0 if expire_logs(database, settings, stopping) == _PER_PASS else _INTERVAL_SECONDS


def expire_logs(database: Database, settings: Settings, stopping: threading.Event) -> int:
    """Delete old logs that no page relies on, and return how many."""
    days = settings.operations.keep_logs_days
    is_old = LogRow.used_at < now() - timedelta(days=days)
    shown = select(RunRow.log_id).where(RunRow.id.in_(shown_runs()))
    with database.read() as session:
        expired = session.scalars(except_(select(LogRow.id).where(is_old), shown).limit(_PER_PASS)).all()
    deleted = 0
    for first in range(0, len(expired), _PER_TRANSACTION):
        if first and stopping.wait(_YIELD_SECONDS):
            break
        # A run stored since the reading may have taken one up again.
        doomed = delete(LogRow).where(LogRow.id.in_(expired[first : first + _PER_TRANSACTION]), is_old)
        with database.write() as session:
            deleted += session.connection().execute(doomed).rowcount
    if deleted:
        log.info("Deleted %d logs older than %d days", deleted, days)
    return deleted


def shown_runs() -> CompoundSelect[str]:
    """Select the runs behind what the pages say now: each standing change, and each status."""
    changes = (
        select(ChangeRow.run_id)
        .join(BugRow, (BugRow.id == ChangeRow.bug_id) & (BugRow.revision == ChangeRow.revision))
        .where(ChangeRow.state != "withdrawn")
    )
    statuses = [
        select(PointRow.run_id)
        .select_from(StandingRow)
        .join(BuildRow, (BuildRow.channel == StandingRow.channel) & (BuildRow.version == version))
        .join(PointRow, (PointRow.bug_id == StandingRow.bug_id) & (PointRow.build_id == BuildRow.id))
        for version in (StandingRow.since, StandingRow.as_of, StandingRow.latest)
    ]
    return union(changes, *statuses)
