"""Checks: scripts and patches that someone wants judged once. They are no part of any history."""

from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column, relationship

from compilewatch_server.db.models.base import Base, now
from compilewatch_server.db.models.records import BuildRow


class CheckRow(Base):
    __tablename__ = "checks"

    id: Mapped[str] = mapped_column(primary_key=True)
    """Random, since whoever has it may read the check."""
    token: Mapped[str] = mapped_column(index=True)
    """The name of the token that asked."""
    build_id: Mapped[int] = mapped_column(ForeignKey("builds.id"))
    script: Mapped[str | None]
    files: Mapped[dict[str, Any]]
    patch: Mapped[str | None]
    notes: Mapped[list[Any]]
    problem: Mapped[str | None]
    """Why it ended without its verdicts."""
    created_at: Mapped[datetime] = mapped_column(default=now)
    started_at: Mapped[datetime | None]
    finished_at: Mapped[datetime | None]
    expires_at: Mapped[datetime]

    build: Mapped[BuildRow] = relationship()


class CheckItemRow(Base):
    """One bug of a check, or its script, with the attempts so far."""

    __tablename__ = "check_items"

    check_id: Mapped[str] = mapped_column(ForeignKey("checks.id"), primary_key=True)
    bug: Mapped[str] = mapped_column(primary_key=True)
    revision: Mapped[str]
    title: Mapped[str]
    position: Mapped[int]
    attempts: Mapped[dict[str, Any]]
    """By the result's id: its `Outcome`, and whether the build was `patched`."""
    stored: Mapped[dict[str, Any]]
    """The `Outcome` of an earlier run that stands for the build without the patch, or nothing."""
    needs: Mapped[list[Any]]
    """For each attempt that is still needed, whether it is patched and whether it is fresh."""
