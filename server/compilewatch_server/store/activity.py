"""What each worker is doing. It is kept in the database, so that every server process can show it."""

from collections.abc import Iterable
from datetime import timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from compilewatch_common.vocabulary import Device
from compilewatch_server.db.models import WorkerRow, now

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
