"""What workers have found out about a bug's code and its failures, beyond verdicts."""

from datetime import datetime
from typing import Any

from sqlalchemy import ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column, relationship

from compilewatch_server.db.models.base import Base
from compilewatch_server.db.models.records import BuildRow


class ExplanationRow(Base):
    """The one explanation of one failure of a bug. It may say that there was nothing to explain."""

    __tablename__ = "explanations"
    __table_args__ = (Index(None, "bug_id", "revision"),)

    id: Mapped[str] = mapped_column(primary_key=True)
    bug_id: Mapped[str] = mapped_column(ForeignKey("bugs.id"))
    revision: Mapped[str]
    signature: Mapped[str]
    """That of the failure which was to be explained."""
    build_id: Mapped[int] = mapped_column(ForeignKey("builds.id"))
    finished_at: Mapped[datetime]
    content: Mapped[dict[str, Any]]
    """An `Explanation`."""

    build: Mapped[BuildRow] = relationship()


class VariationRow(Base):
    """How the variants of a fixed bug fared on one build."""

    __tablename__ = "variations"
    __table_args__ = (Index(None, "bug_id", "revision"),)

    id: Mapped[str] = mapped_column(primary_key=True)
    bug_id: Mapped[str] = mapped_column(ForeignKey("bugs.id"))
    revision: Mapped[str]
    build_id: Mapped[int] = mapped_column(ForeignKey("builds.id"))
    finished_at: Mapped[datetime]
    judged: Mapped[int]
    failing: Mapped[int]
    content: Mapped[dict[str, Any]]
    """A `VariantReport`."""

    build: Mapped[BuildRow] = relationship()


class GraphContentRow(Base):
    """The operators and dtypes that a bug's compiled graphs have had, on any build."""

    __tablename__ = "graph_contents"

    bug_id: Mapped[str] = mapped_column(ForeignKey("bugs.id"), primary_key=True)
    revision: Mapped[str] = mapped_column(primary_key=True)
    operators: Mapped[list[Any]]
    dtypes: Mapped[list[Any]]
