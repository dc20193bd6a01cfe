"""What each worker is doing. It is kept in the database, so that every server process can show it."""

from datetime import timedelta

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from compilewatch_common.vocabulary import Device
from compilewatch_server.db.models import JobRow, WorkerRow, now

HEARTBEAT_SECONDS = 15
SILENCE = timedelta(seconds=4 * HEARTBEAT_SECONDS)
"""A worker not heard from for this long is taken to be gone."""


def live_workers(session: Session) -> list[WorkerRow]:
    return list(
        session.scalars(select(WorkerRow).where(WorkerRow.seen_at > now() - SILENCE).order_by("name"))
    )


def job_counts(session: Session) -> dict[tuple[Device, str], int]:
    """Count jobs by device, and by `queued` or `running`."""
    query = select(JobRow.device, JobRow.is_running, func.count()).group_by(JobRow.device, JobRow.is_running)
    return {(device, "running" if runs else "queued"): n for device, runs, n in session.execute(query)}
