"""The projects whose tests are tracked."""

from datetime import datetime
from typing import Any

from sqlalchemy import LargeBinary
from sqlalchemy.orm import Mapped, mapped_column

from compilewatch_server.db.models.base import Base, now


class ProjectRow(Base):
    """One state of a suite's project. A suite has the one that is in use, and maybe one that waits."""

    __tablename__ = "projects"

    key: Mapped[str] = mapped_column(primary_key=True)
    """The suite's name and the project's digest, as in its tests' `suite` key."""
    suite: Mapped[str]
    commit: Mapped[str | None]
    archive: Mapped[bytes] = mapped_column(LargeBinary, deferred=True)
    meta: Mapped[dict[str, Any]]
    files: Mapped[list[Any]]
    """The files and folders in which pytest looks for tests."""
    created_at: Mapped[datetime] = mapped_column(default=now)
    listed_at: Mapped[datetime | None]
    """When its tests became the suite's."""
