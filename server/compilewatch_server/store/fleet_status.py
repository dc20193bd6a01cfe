"""What an operator sees of the fleet's jobs, and the one thing to do about them."""

from collections.abc import Sequence
from datetime import datetime

from pydantic import BaseModel
from sqlalchemy import and_, delete, func, select, update
from sqlalchemy.orm import Session

from compilewatch_common.vocabulary import Device
from compilewatch_server.analysis.points import INFRA_ATTEMPTS
from compilewatch_server.db.models import BugRow, BuildRow, now
from compilewatch_server.db.models.fleet import JobRow, PendingResultRow, StrikeRow

BUG_LOSSES = INFRA_ATTEMPTS
BUILD_LOSSES = 2 * BUG_LOSSES
"""More, so that a few deadly bugs in a row do not stop the others."""


class SetAside(BaseModel):
    """Work that kept killing workers."""

    bug: str | None
    """None where it is the whole build."""
    channel: str
    build: str
    commit: str | None
    losses: int
    since: datetime


def set_aside(session: Session) -> list[SetAside]:
    """List the work that kept killing workers, newest first."""
    place = (PendingResultRow.bug_id, BuildRow.channel, BuildRow.version, PendingResultRow.commit)
    bugs = (
        select(*place, func.max(PendingResultRow.issued_at))
        .join_from(PendingResultRow, BuildRow)
        .join(
            BugRow, and_(BugRow.id == PendingResultRow.bug_id, BugRow.revision == PendingResultRow.revision)
        )
        .where(BugRow.in_catalog, PendingResultRow.losses >= BUG_LOSSES, PendingResultRow.check_id == "")
        .group_by(*place)
    )
    builds = select(BuildRow.channel, BuildRow.version, StrikeRow.lost_at).join_from(StrikeRow, BuildRow)
    found = [
        SetAside(bug=bug, channel=name, build=version, commit=commit or None, losses=BUG_LOSSES, since=since)
        for bug, name, version, commit, since in session.execute(bugs)
    ] + [
        SetAside(bug=None, channel=name, build=version, commit=None, losses=BUILD_LOSSES, since=since)
        for name, version, since in session.execute(builds.where(StrikeRow.losses >= BUILD_LOSSES))
    ]
    return sorted(found, key=lambda each: each.since, reverse=True)


def retry(session: Session, bug_ids: Sequence[str] = ()) -> list[SetAside]:
    """Let these bugs, or with none named everything, be handed out again. Return what that released."""
    released = [each for each in set_aside(session) if not bug_ids or each.bug in bug_ids]
    forgiven = update(PendingResultRow).where(PendingResultRow.losses > 0).values(losses=0, retried_at=now())
    if bug_ids:
        session.execute(forgiven.where(PendingResultRow.bug_id.in_(bug_ids)))
    else:
        session.execute(forgiven)
        session.execute(delete(StrikeRow))
    return released


def job_counts(session: Session) -> dict[tuple[Device, str], int]:
    """Count jobs by device, and by `queued` or `running`."""
    query = select(JobRow.device, JobRow.is_running, func.count()).group_by(JobRow.device, JobRow.is_running)
    return {(device, "running" if runs else "queued"): n for device, runs, n in session.execute(query)}
