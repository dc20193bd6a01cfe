"""What the workers are doing and what awaits them, kept in the database for every process to show."""

from collections.abc import Collection, Sequence
from datetime import timedelta

from pydantic import BaseModel, Field
from sqlalchemy import delete, func, select, update
from sqlalchemy.orm import Session

from compilewatch_common.vocabulary import Device
from compilewatch_server.analysis.bug_analysis import Urgency
from compilewatch_server.db.models import JobRow, QueueRow, WorkerRow, now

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


def publish_queue(session: Session, rows: Sequence[QueueRow], kept: Collection[str]) -> None:
    """Replace the stored queue. The entries of the `kept` channels stay, and follow the new ones."""
    columns = QueueRow.channel, QueueRow.version, QueueRow.commit, QueueRow.urgency, QueueRow.runs
    others = session.execute(select(*columns).where(QueueRow.channel.in_(kept)).order_by(QueueRow.position))
    following = [QueueRow(**row._asdict(), position=n) for n, row in enumerate(others, len(rows))]
    session.execute(delete(QueueRow))
    session.add_all([*rows, *following])


def count_down(session: Session, channel: str, version: str, urgency: Urgency, runs: int) -> None:
    """Take finished runs off the first entry that they fit, until the next plan is stored."""
    place = {"channel": channel, "version": version, "urgency": urgency.name.lower()}
    first = select(func.min(QueueRow.position)).filter_by(**place).where(QueueRow.runs >= runs)
    fewer = update(QueueRow).where(QueueRow.position == first.correlate(None).scalar_subquery())
    session.connection().execute(fewer.values(runs=QueueRow.runs - runs))


def runs_remaining(session: Session) -> int:
    """Count the runs that are planned and due."""
    return session.scalar(select(func.sum(QueueRow.runs))) or 0


class Activity(BaseModel):
    activity: str = Field(description="What the workers are doing. Empty while they are idle.")
    remaining: int = Field(description="Runs that are planned and due.")


def work(session: Session) -> Activity:
    doing = "; ".join(row.activity for row in live_workers(session) if row.activity)
    return Activity(activity=doing, remaining=runs_remaining(session))
