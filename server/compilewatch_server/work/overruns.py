"""Remembers how long work had run when a sweep's time ran out. That is no loss, and no verdict."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from sqlalchemy import delete, select, tuple_
from sqlalchemy.orm import Session

from compilewatch_server.db.models import ChannelRow, JobRow, OverrunRow, TicketRow, WorkerRow, now

_KEPT = timedelta(days=7)
"""Work that was put last, and has not been reached for this long, gets its usual place again."""


def preparation(channel: str, version: str) -> str:
    """Name the install and warm-up of a build as a subject."""
    return f"the preparation of {channel} {version}"


def record(session: Session, job: JobRow, answered_at: datetime | None) -> None:
    """Charge a job that is cut short to its build's preparation, or else to the tasks that were running.

    A job's first tasks have run since it began, and a later one at least since its latest result.
    """
    worker = session.get(WorkerRow, job.worker) if job.is_running else None
    left = session.scalars(select(TicketRow).filter_by(job_id=job.id).order_by(TicketRow.position)).all()
    if not (worker and left):
        return
    began = {
        ticket.subject: answered_at if answered_at and ticket.position >= worker.slots else job.issued_at
        for ticket in reversed(left[: worker.slots])
    }
    if worker.is_preparing:
        began = {preparation(left[0].build.channel, left[0].build.version): job.issued_at}
    for subject, moment in began.items():
        first = OverrunRow(device=job.device, subject=subject, seconds=0)
        row = session.get(OverrunRow, (job.device, subject)) or first
        row.seconds, row.cut_at = row.seconds + (now() - moment).total_seconds(), now()
        session.add(row)


def forgive(session: Session, answered: Iterable[TicketRow]) -> None:
    """Forget the overruns of tasks that have given a result, and of their builds."""
    if session.scalar(select(OverrunRow.subject).limit(1)) is None:
        return
    devices = dict(session.execute(select(ChannelRow.name, ChannelRow.device)).all())
    keys = {
        (devices[ticket.build.channel], subject)
        for ticket in answered
        for subject in (ticket.subject, preparation(ticket.build.channel, ticket.build.version))
    }
    is_answered = tuple_(OverrunRow.device, OverrunRow.subject).in_(keys)
    session.connection().execute(delete(OverrunRow).where(is_answered))


def forget_old(session: Session) -> None:
    session.execute(delete(OverrunRow).where(OverrunRow.cut_at < now() - _KEPT))
