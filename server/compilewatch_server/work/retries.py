"""When work that ended in `infra` is tried again."""

from collections import defaultdict
from datetime import datetime, timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from compilewatch_common.vocabulary import HARNESS_VERSION
from compilewatch_server.db.models import (
    BugRow,
    BuildRow,
    CommitRunRow,
    RunRow,
)
from compilewatch_server.db.models.records import STILL_BLIND

QUICK_RETRIES = [timedelta(seconds=seconds) for seconds in (2, 10, 30)]
GATHERING = timedelta(seconds=5)
"""Retries that fall due this close together share one plan and job."""
WORTH_WAITING = max(QUICK_RETRIES) + GATHERING
"""A command that ends when its work does waits for the retries that are due within this time."""
SLOW_RETRY = timedelta(days=1)
_TROUBLE_RETRY = timedelta(hours=1)
_PACKAGE_PATIENCE = timedelta(days=2)
"""A nightly of torchvision follows torch's by some hours, or by a day."""


def pause_after(tries: int, trouble: str | None, lasted: timedelta = timedelta(0)) -> timedelta:
    """Choose how long to wait after so many `infra` in a row. Quick retries cannot mend a named trouble."""
    if trouble is None:
        return QUICK_RETRIES[tries - 1] if tries <= len(QUICK_RETRIES) else SLOW_RETRY
    is_early = lasted < _PACKAGE_PATIENCE if trouble == "package" else tries == 1
    return _TROUBLE_RETRY if is_early else SLOW_RETRY


def run_waits(session: Session, build_id: int, commit: str, started_at: datetime) -> dict[str, datetime]:
    """Say when the next attempt falls due, for each bug whose latest attempts here were `infra`."""
    facts = select(BuildRow.retry_from, BuildRow.blind_until).filter_by(id=build_id)
    retry_from, blind_until = session.execute(facts).one()
    is_blind = blind_until == STILL_BLIND and not commit
    since = max(started_at, retry_from or started_at)
    table = CommitRunRow if commit else RunRow
    here = [table.build_id == build_id, table.harness_version == HARNESS_VERSION]
    here += [CommitRunRow.commit == commit] if commit else []
    query = select(table.bug_id, table.verdict, table.finished_at, table.trouble).join(BugRow)
    query = query.where(*here, table.revision == BugRow.revision)
    if not is_blind:
        troubled = select(table.bug_id).where(*here, table.verdict == "infra")
        query = query.where(table.bug_id.in_(troubled.correlate(None)))
    streaks: dict[str, list[datetime]] = defaultdict(list)
    troubles = {}
    for bug_id, verdict, finished_at, trouble in session.execute(query.order_by(table.finished_at)):
        streaks[bug_id] = [*streaks[bug_id], finished_at] if verdict == "infra" or is_blind else []
        troubles[bug_id] = "blind" if is_blind else trouble
    return {
        bug_id: times[-1] + pause_after(len(times), troubles[bug_id], times[-1] - times[0])
        for bug_id, times in streaks.items()
        if times and times[-1] >= since
    }
