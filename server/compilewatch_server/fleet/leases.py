"""Leases: a job is a worker's for as long as its heartbeats name it."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from compilewatch_common.fleet import Heartbeat, HeartbeatReply
from compilewatch_common.vocabulary import HARNESS_VERSION
from compilewatch_server.db.models import WorkerRow, now
from compilewatch_server.db.models.fleet import JobRow, MemberRow, PendingResultRow, StrikeRow
from compilewatch_server.fleet.pending_results import close_job
from compilewatch_server.store import activity, checks

_BEATS_PER_LEASE = 4
_WORKERS_KEPT = timedelta(days=7)
_LOSSES_KEPT = timedelta(days=30)


def hear(session: Session, beat: Heartbeat, lease: float) -> HeartbeatReply:
    """Record a heartbeat. The first to name a job claims it, so a message that arrives twice is run once."""
    refusal = None
    if beat.harness_version != HARNESS_VERSION:
        refusal = f"its harness is version {beat.harness_version}, and the server's is {HARNESS_VERSION}"
    problem = beat.problem or refusal
    job = session.get(JobRow, beat.job) if beat.job and not beat.is_leaving else None
    if job and (refusal or job.device != beat.device or (job.is_running and job.worker != beat.worker)):
        job = None

    for other in session.scalars(select(JobRow).filter_by(worker=beat.worker)).all():
        # A job in its own queue must not wait for it to finish another.
        if other is not job and (other.is_running or job or problem or beat.is_leaving):
            close_job(
                session, other, is_excused=other.id == beat.declined or beat.is_leaving or bool(refusal)
            )
    if beat.declined and (unwanted := session.get(JobRow, beat.declined)) and not unwanted.is_running:
        close_job(session, unwanted)

    if beat.is_leaving:
        session.execute(delete(MemberRow).filter_by(name=beat.worker))
        session.execute(delete(WorkerRow).filter_by(name=beat.worker))
    else:
        facts = {"device": beat.device, "slots": beat.slots, "is_fit": not problem, "seen_at": now()}
        member = session.merge(MemberRow(name=beat.worker, machine=beat.machine, **facts))
        if job:
            if not job.is_running:
                checks.mark_running(
                    session,
                    session.scalars(
                        select(PendingResultRow.check_id).filter_by(job_id=job.id).limit(1)
                    ).all(),
                )
            job.worker, job.is_running, job.renewed_at = beat.worker, True, now()
            member.warm_build_id = job.build_id
        activity.report(session, beat.worker, [beat.device], beat.activity, problem)
    interval = min(lease / _BEATS_PER_LEASE, activity.HEARTBEAT_SECONDS)
    return HeartbeatReply(may_run=job is not None, refusal=refusal, interval=interval)


def silent_jobs(session: Session, before: datetime) -> Sequence[JobRow]:
    return session.scalars(select(JobRow).where(JobRow.renewed_at < before)).all()


def expire(session: Session, before: datetime, still_running: Collection[str] = ()) -> list[str]:
    """Give up jobs not heard of since `before`, and return the workers whose own queues held any.

    A job that is `still_running` has killed no worker. The server that its worker posts to is down.
    """
    jobs = silent_jobs(session, before)
    for job in jobs:
        close_job(session, job, is_excused=job.id in still_running)
    return [job.worker for job in jobs if job.worker and not job.is_running]


def forget_the_past(session: Session) -> None:
    for table in (MemberRow, WorkerRow):
        session.execute(delete(table).where(table.seen_at < now() - _WORKERS_KEPT))
    session.execute(
        delete(PendingResultRow)
        .filter_by(job_id=None)
        .where(PendingResultRow.issued_at < now() - _LOSSES_KEPT)
    )
    session.execute(delete(StrikeRow).where(StrikeRow.lost_at < now() - _LOSSES_KEPT))
