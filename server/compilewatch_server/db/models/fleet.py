"""Remote workers, and the work that was handed to them."""

from datetime import datetime

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from compilewatch_common.vocabulary import Device
from compilewatch_server.db.models.base import Base


class MemberRow(Base):
    """What the planner knows of a remote worker. `WorkerRow` is what the pages show."""

    __tablename__ = "fleet_members"

    name: Mapped[str] = mapped_column(primary_key=True)
    device: Mapped[Device]
    machine: Mapped[str | None]
    """Its architecture, as in `x86_64`."""
    slots: Mapped[int]
    is_fit: Mapped[bool]
    warm_build_id: Mapped[int | None] = mapped_column(ForeignKey("builds.id"))
    """The build of its latest job."""
    seen_at: Mapped[datetime]


class JobRow(Base):
    """A job in the broker or on a worker. A message whose row is gone is not run."""

    __tablename__ = "fleet_jobs"

    id: Mapped[str] = mapped_column(primary_key=True)
    device: Mapped[Device]
    build_id: Mapped[int] = mapped_column(ForeignKey("builds.id"))
    worker: Mapped[str | None]
    """Who runs it or, until then, to whose own queue it was sent."""
    is_running: Mapped[bool]
    issued_at: Mapped[datetime]
    renewed_at: Mapped[datetime]


class PendingResultRow(Base):
    """A result that a worker was asked for. Storing the result deletes the row."""

    __tablename__ = "fleet_tickets"

    id: Mapped[str] = mapped_column(primary_key=True)
    """The result's id. It stays the same when the task is handed out again."""
    job_id: Mapped[str | None] = mapped_column(ForeignKey("fleet_jobs.id"), index=True)
    """None once its job has ended without the result, which may still arrive."""
    position: Mapped[int]
    bug_id: Mapped[str]
    """A check's script is no bug of the catalog."""
    check_id: Mapped[str] = mapped_column(default="", server_default="")
    revision: Mapped[str]
    build_id: Mapped[int] = mapped_column(ForeignKey("builds.id"))
    commit: Mapped[str]
    fresh: Mapped[bool]
    probe: Mapped[bool]
    losses: Mapped[int]
    """How many workers were lost while this task ran."""
    issued_at: Mapped[datetime]
    retried_at: Mapped[datetime | None]
    """When an operator last asked for it to be tried again."""


class StrikeRow(Base):
    """Jobs on one build that were lost one after another, with no result from it in between."""

    __tablename__ = "fleet_strikes"

    build_id: Mapped[int] = mapped_column(ForeignKey("builds.id"), primary_key=True)
    losses: Mapped[int]
    lost_at: Mapped[datetime]
