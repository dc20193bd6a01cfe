"""What the workers are doing and what awaits them. It is kept in the database for every server process."""

from collections.abc import Iterable, Sequence
from datetime import timedelta

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from compilewatch_common.vocabulary import Device
from compilewatch_server.models import QueueRow, WorkerRow, now
from compilewatch_server.planner import Batch

HEARTBEAT_SECONDS = 15
SILENCE = timedelta(seconds=4 * HEARTBEAT_SECONDS)
"""A worker not heard from for this long is taken to be gone."""


def report(
    session: Session, name: str, devices: Iterable[Device], text: str, problem: str | None = None
) -> None:
    listed = " ".join(sorted(set(devices)))
    session.merge(WorkerRow(name=name, devices=listed, activity=text, problem=problem, seen_at=now()))


def live_workers(session: Session) -> list[WorkerRow]:
    return list(
        session.scalars(select(WorkerRow).where(WorkerRow.seen_at > now() - SILENCE).order_by("name"))
    )


def publish_queue(session: Session, batches: Sequence[Batch]) -> None:
    session.execute(delete(QueueRow))
    session.add_all(
        QueueRow(
            position=position,
            channel=batch.build.channel,
            version=batch.build.version,
            commit=batch.commit,
            urgency=batch.priority[0].name.lower(),
            runs=len(batch.wishes),
        )
        for position, batch in enumerate(batches)
    )


def remaining(session: Session) -> int:
    """Runs that are planned and due."""
    return session.scalar(select(func.sum(QueueRow.runs))) or 0
