"""What GitHub sync stores: the state of upstream issues, and candidates for the catalog."""

from datetime import datetime
from typing import Any

from sqlalchemy.orm import Mapped, mapped_column

from compilewatch_server.db.models.base import Base


class UpstreamRow(Base):
    """What GitHub last said of a bug's issue. It outranks the state in the bug's file."""

    __tablename__ = "upstream_issues"

    reference: Mapped[str] = mapped_column(primary_key=True)
    state: Mapped[str | None]
    etag: Mapped[str | None]
    checked_at: Mapped[datetime]


class CandidateRow(Base):
    """An issue that the followed search found. Nothing of it runs until someone approves it."""

    __tablename__ = "candidates"

    id: Mapped[int] = mapped_column(primary_key=True)
    upstream: Mapped[str] = mapped_column(unique=True)
    title: Mapped[str]
    state: Mapped[str]
    """`pending`, `approved`, `rejected`, or `unusable` while it has no repro."""
    bug_id: Mapped[str | None]
    draft_id: Mapped[str | None]
    """Its own id, while it is approved as a duplicate and `bug_id` names the bug that was there before."""
    script: Mapped[str | None]
    notes: Mapped[list[Any]]
    issue_updated_at: Mapped[datetime | None]

    @property
    def duplicate(self) -> bool:
        return self.draft_id is not None
