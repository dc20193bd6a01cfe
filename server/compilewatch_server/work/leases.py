"""Leases: a job is a worker's for as long as its heartbeats name it."""

import time
from collections.abc import Collection, Sequence
from datetime import datetime, timedelta

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from compilewatch_common.fleet import Heartbeat, HeartbeatReply
from compilewatch_common.vocabulary import HARNESS_VERSION
from compilewatch_server.db.models import JobRow, StrikeRow, TicketRow, WorkerRow, now
from compilewatch_server.store import activity
from compilewatch_server.work import overruns
from compilewatch_server.work.ledger import Ledger

_BEATS_PER_LEASE = 4
_LAST_BEATS_SECONDS = 1
_WORKERS_KEPT = timedelta(days=7)
_LOSSES_KEPT = timedelta(days=30)


def hear(session: Session, ledger: Ledger, beat: Heartbeat, lease: float) -> HeartbeatReply:
    """Record a heartbeat. The first to name a job claims it, so a message that arrives twice is run once."""
    refusal = None
    if beat.harness_version != HARNESS_VERSION:
        refusal = f"its harness is version {beat.harness_version}, and the server's is {HARNESS_VERSION}"
    problem = beat.problem or refusal
    job = session.get(JobRow, beat.job) if beat.job and not beat.is_leaving else None
    if job and (refusal or job.device not in beat.devices or (job.is_running and job.worker != beat.worker)):
        job = None

    for other in session.scalars(select(JobRow).filter_by(worker=beat.worker)).all():
        # A job in its own queue must not wait for it to finish another.
        if other is not job and (other.is_running or job or problem or beat.is_leaving):
            ledger.close(
                session, other, is_excused=other.id == beat.declined or beat.is_leaving or bool(refusal)
            )
    if beat.declined and (unwanted := session.get(JobRow, beat.declined)) and not unwanted.is_running:
        ledger.close(session, unwanted)

    is_spare = False
    # A sweep that is ending may be gone before such a worker can take its leave.
    if beat.is_leaving or (beat.until_idle and ledger.is_shut):
        session.execute(delete(WorkerRow).filter_by(name=beat.worker))
    else:
        facts = beat.model_dump(include={"machine", "slots", "activity", "is_preparing"})
        facts |= {"problem": problem} | ({"activity": ""} if ledger.is_shut else {})
        devices = " ".join(sorted(set(beat.devices)))
        worker = session.merge(WorkerRow(name=beat.worker, devices=devices, seen_at=now(), **facts))
        is_spare, worker.is_spare = bool(worker.is_spare) and not (beat.job or problem), False
        if job:
            if not job.is_running:
                ledger.begin(session, job)
            job.worker, job.is_running, job.renewed_at = beat.worker, True, now()
            worker.warm_build_id = job.build_id
    interval = min(lease / _BEATS_PER_LEASE, activity.HEARTBEAT_SECONDS)
    # As a sweep's time runs out, its workers call often, and so hear at once that their jobs are taken back.
    interval = min(interval, max(ledger.shuts_at - time.monotonic(), _LAST_BEATS_SECONDS))
    return HeartbeatReply(
        may_run=job is not None,
        refusal=refusal,
        interval=interval,
        is_spare=is_spare,
        is_closing=ledger.is_shut,
    )


def silent_jobs(session: Session, before: datetime) -> Sequence[JobRow]:
    return session.scalars(select(JobRow).where(JobRow.renewed_at < before)).all()


def expire(
    session: Session, ledger: Ledger, before: datetime, still_running: Collection[str] = ()
) -> list[str]:
    """Give up jobs not heard of since `before`, and return the workers whose own queues held any.

    A job that is `still_running` has killed no worker. The server that its worker posts to is down.
    """
    jobs = silent_jobs(session, before)
    for job in jobs:
        ledger.close(session, job, is_excused=job.id in still_running)
    return [job.worker for job in jobs if job.worker and not job.is_running]


def forget_the_past(session: Session) -> None:
    session.execute(delete(WorkerRow).where(WorkerRow.seen_at < now() - _WORKERS_KEPT))
    session.execute(
        delete(TicketRow).filter_by(job_id=None).where(TicketRow.issued_at < now() - _LOSSES_KEPT)
    )
    session.execute(delete(StrikeRow).where(StrikeRow.lost_at < now() - _LOSSES_KEPT))
    overruns.forget_old(session)
