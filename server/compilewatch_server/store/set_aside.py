"""Lists the work that is set aside for killing workers, and releases it."""

from collections.abc import Sequence
from datetime import datetime

from pydantic import BaseModel, Field
from sqlalchemy import delete, exists, func, select, update
from sqlalchemy.orm import Session

from compilewatch_server.analysis.points import INFRA_ATTEMPTS
from compilewatch_server.db.models import BugRow, BuildRow, StrikeRow, TicketRow, now

TASK_LOSSES = INFRA_ATTEMPTS
"""As many as the `infra` runs after which a bisection steps around a build."""
BUILD_LOSSES = 2 * TASK_LOSSES
"""More, so that a few deadly bugs in a row do not stop the others."""


EVERYTHING = "Every bug"

IS_CURRENT = TicketRow.bug_id.is_(None) | exists().where(
    BugRow.id == TicketRow.bug_id, BugRow.revision == TicketRow.revision, BugRow.is_tracked
)
"""Selects the tickets whose bug, if they have one, has been neither edited nor removed."""


class SetAside(BaseModel):
    """Work that kept killing workers."""

    subject: str = Field(description=f"A bug's id, other work in words, or `{EVERYTHING}` on the build.")
    bug: str | None = Field(description="The bug that the work is for, if there is one.")
    channel: str
    build: str
    commit: str | None
    losses: int
    since: datetime


def set_aside(session: Session) -> list[SetAside]:
    """List the work that kept killing workers, newest first."""
    build = BuildRow.channel, BuildRow.version.label("build")
    own = TicketRow.subject, TicketRow.bug_id.label("bug"), *build, TicketRow.commit
    tasks = select(*own, func.max(TicketRow.issued_at).label("since")).join_from(TicketRow, BuildRow)
    tasks = tasks.where(TicketRow.losses >= TASK_LOSSES, IS_CURRENT).group_by(*own)
    builds = select(*build, StrikeRow.lost_at.label("since")).join_from(StrikeRow, BuildRow)
    found = [
        SetAside(**row._asdict() | {"commit": row.commit or None}, losses=TASK_LOSSES)
        for row in session.execute(tasks)
    ] + [
        SetAside(**row._asdict(), subject=EVERYTHING, bug=None, commit=None, losses=BUILD_LOSSES)
        for row in session.execute(builds.where(StrikeRow.losses >= BUILD_LOSSES))
    ]
    return sorted(found, key=lambda each: each.since, reverse=True)


def retry(session: Session, bug_ids: Sequence[str] = ()) -> list[SetAside]:
    """Let these bugs, or with none named everything, be handed out again. Return what that released."""
    released = [each for each in set_aside(session) if not bug_ids or each.bug in bug_ids]
    forgiven = update(TicketRow).where(TicketRow.losses > 0).values(losses=0, retried_at=now())
    if bug_ids:
        session.execute(forgiven.where(TicketRow.bug_id.in_(bug_ids)))
    else:
        session.execute(forgiven)
        session.execute(delete(StrikeRow))
    return released
