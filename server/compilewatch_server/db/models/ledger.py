"""The ledger: the work that has been handed to workers."""

from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column, relationship

from compilewatch_common.vocabulary import Device
from compilewatch_server.db.models.base import Base
from compilewatch_server.db.models.records import BuildRow


class JobRow(Base):
    """A job on its way to a worker, or being run. A message whose row is gone is not run."""

    __tablename__ = "jobs"

    id: Mapped[str] = mapped_column(primary_key=True)
    device: Mapped[Device]
    build_id: Mapped[int] = mapped_column(ForeignKey("builds.id"))
    urgency: Mapped[int]
    worker: Mapped[str | None]
    """Who runs it or, until then, to whose own queue it was sent."""
    is_running: Mapped[bool]
    issued_at: Mapped[datetime]
    renewed_at: Mapped[datetime]


class TicketRow(Base):
    """A task that is out, or that was lost or must wait before it is handed out again."""

    __tablename__ = "tickets"

    id: Mapped[str] = mapped_column(primary_key=True)
    """The task's id. It stays the same when a lost task is handed out again."""
    job_id: Mapped[str | None] = mapped_column(ForeignKey("jobs.id"), index=True)
    """None once its job has ended. Unless `due_at` is set, the result may still arrive."""
    position: Mapped[int]
    is_repeat: Mapped[bool]
    """An earlier task of its job has the same subject."""
    source: Mapped[str]
    order: Mapped[dict[str, Any]]
    subject: Mapped[str]
    bug_id: Mapped[str | None]
    revision: Mapped[str]
    build_id: Mapped[int] = mapped_column(ForeignKey("builds.id"))
    commit: Mapped[str]
    losses: Mapped[int]
    """How many workers were lost while this task ran."""
    tries: Mapped[int]
    """How many of its results have left it to be tried again."""
    due_at: Mapped[datetime | None]
    """After such a result, when it may be handed out again."""
    issued_at: Mapped[datetime]
    retried_at: Mapped[datetime | None]
    """When an operator last asked for it to be tried again."""

    build: Mapped[BuildRow] = relationship()

    def __str__(self) -> str:
        return f"{self.build.channel} {self.build.version}  {self.subject}"


class StrikeRow(Base):
    """Jobs on one build that were lost one after another, with no result from it in between."""

    __tablename__ = "strikes"

    build_id: Mapped[int] = mapped_column(ForeignKey("builds.id"), primary_key=True)
    losses: Mapped[int]
    lost_at: Mapped[datetime]


class OverrunRow(Base):
    """Work that sweeps had to cut short when their time ran out, and that has given no result since."""

    __tablename__ = "overruns"

    device: Mapped[Device] = mapped_column(primary_key=True)
    subject: Mapped[str] = mapped_column(primary_key=True)
    """A ticket's subject, or the preparation of a build."""
    seconds: Mapped[float]
    """How long it has run in vain, in all those sweeps."""
    cut_at: Mapped[datetime]
