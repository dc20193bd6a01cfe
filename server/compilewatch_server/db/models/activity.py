"""What the workers are doing and what awaits them, for the pages of any server process."""

from datetime import datetime

from sqlalchemy import false
from sqlalchemy.orm import Mapped, mapped_column

from compilewatch_server.db.models.base import Base, now


class WorkerRow(Base):
    __tablename__ = "workers"

    name: Mapped[str] = mapped_column(primary_key=True)
    devices: Mapped[str]
    """Separated by spaces."""
    machine: Mapped[str | None]
    """Its architecture, as in `x86_64`."""
    slots: Mapped[int] = mapped_column(server_default="1")
    warm_build_id: Mapped[int | None]
    """The build of its latest job."""
    activity: Mapped[str]
    """Empty while it is idle."""
    is_preparing: Mapped[bool] = mapped_column(server_default=false())
    """It is installing or warming up a build, and has begun no task of its job."""
    is_spare: Mapped[bool] = mapped_column(server_default=false())
    """Since its last heartbeat, the planner has found that it has nothing for this worker."""
    problem: Mapped[str | None]
    """Why it refuses work."""
    seen_at: Mapped[datetime]


class QueueRow(Base):
    """One batch of the latest plan, for display. Nothing is planned from it."""

    __tablename__ = "queue"

    position: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    channel: Mapped[str]
    version: Mapped[str]
    commit: Mapped[str]
    urgency: Mapped[str]
    runs: Mapped[int]


class ProblemRow(Base):
    """A standing problem that no other table shows. See `store.problems`."""

    __tablename__ = "problems"

    kind: Mapped[str] = mapped_column(primary_key=True)
    subject: Mapped[str] = mapped_column(primary_key=True)
    cause: Mapped[str]
    detail: Mapped[str | None]
    """Where `subject` is a suite, the part of the cause that may quote its code."""
    since: Mapped[datetime] = mapped_column(default=now)
