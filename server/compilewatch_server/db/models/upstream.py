"""What GitHub sync stores: the state of upstream issues, and candidates for the catalog."""

from datetime import datetime
from typing import Any

from sqlalchemy import UniqueConstraint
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
    """An issue that the followed search found, or a failing variant. It is not run until it is approved."""

    __tablename__ = "candidates"
    __table_args__ = (UniqueConstraint("upstream", "variant"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    upstream: Mapped[str]
    """For a variant, its parent's issue, which may be none."""
    parent: Mapped[str | None]
    """The bug of which it is a variant."""
    variant: Mapped[str] = mapped_column(default="", server_default="")
    """The id that a variant is proposed under."""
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
    def name(self) -> str:
        return self.variant or self.upstream

    @property
    def duplicate(self) -> bool:
        return self.draft_id is not None
