"""Changes, their bisections, and the feed of what happened to them."""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column, relationship

from compilewatch_common.vocabulary import BisectionStage, ChangeState, ChangeType, EventType, Kind, Layer
from compilewatch_server.db.models.base import Base, now

RANK_AGAIN = datetime(1970, 1, 1, tzinfo=UTC)
"""The `retry_at` of a search that nothing has stopped, but whose commits are to be put in a new order."""


class ChangeRow(Base):
    __tablename__ = "changes"
    __table_args__ = (Index(None, "bug_id"), Index(None, "channel", "after"), Index(None, "type", "id"))

    id: Mapped[int] = mapped_column(primary_key=True)
    bug_id: Mapped[str] = mapped_column(ForeignKey("bugs.id"))
    revision: Mapped[str]
    """Lists leave out a change of an earlier revision. It stays as it was, unless it is withdrawn."""
    channel: Mapped[str] = mapped_column(ForeignKey("channels.name"))
    type: Mapped[ChangeType]
    state: Mapped[ChangeState]
    before: Mapped[str]
    after: Mapped[str]
    first_before: Mapped[str]
    first_after: Mapped[str]
    """The builds between which it was found, before any narrowing."""
    kind: Mapped[Kind | None]
    signature: Mapped[str | None]
    """The failure that came or went."""
    layer: Mapped[Layer | None]
    run_id: Mapped[str]
    """The run that shows that failure; for `slower` and `faster`, the run on `after`."""
    fallback: Mapped[bool]
    """`after` passes only by falling back to eager."""
    metric: Mapped[str | None]
    """For `slower` and `faster`: `compile_work`. The withdrawn ones of earlier releases have a clock time."""
    ratio: Mapped[float | None]
    """The whole work after, over that before. `layer` is the one that moved furthest."""
    imported: Mapped[bool]
    """It was found in imported history."""
    cause: Mapped[str | None] = mapped_column(index=True)
    """Equal for changes in one channel in which one failure came or went, or work moved one way."""
    cause_id: Mapped[int | None] = mapped_column(index=True)
    """Where enough bugs share `cause` at one build, the id of the first of their changes, on that one too."""
    found_at: Mapped[datetime] = mapped_column(default=now)
    updated_at: Mapped[datetime] = mapped_column(default=now)


class BisectionRow(Base):
    """The narrowing of a change. Each change has its own; a requested one follows the change in its range."""

    __tablename__ = "bisections"
    __table_args__ = (Index(None, "bug_id"), Index(None, "change_id"), Index(None, "stage"))

    id: Mapped[int] = mapped_column(primary_key=True)
    bug_id: Mapped[str] = mapped_column(ForeignKey("bugs.id"))
    revision: Mapped[str]
    channel: Mapped[str] = mapped_column(ForeignKey("channels.name"))
    change_id: Mapped[int | None] = mapped_column(ForeignKey("changes.id"))
    requested: Mapped[bool]
    low: Mapped[str]
    high: Mapped[str]
    """The builds that it started from."""
    stage: Mapped[BisectionStage]
    finding: Mapped[dict[str, Any]]
    """An `analysis.findings.Finding`."""
    started_at: Mapped[datetime] = mapped_column(default=now)
    ended_at: Mapped[datetime | None]
    retry_at: Mapped[datetime | None] = mapped_column(index=True)
    """When its search for the commit resumes, if GitHub or the clone stopped that."""

    change: Mapped[ChangeRow | None] = relationship()


class EventRow(Base):
    """An entry of the feed. Rows are only appended, and writers take turns, so ids appear in order."""

    __tablename__ = "events"

    id: Mapped[int] = mapped_column(primary_key=True)
    change_id: Mapped[int] = mapped_column(ForeignKey("changes.id"), index=True)
    type: Mapped[EventType]
    state: Mapped[ChangeState]
    before: Mapped[str]
    after: Mapped[str]
    """The change's state and builds at that moment."""
    created_at: Mapped[datetime] = mapped_column(default=now)

    change: Mapped[ChangeRow] = relationship()
