"""Each bug's runs in one piece."""

from sqlalchemy import ForeignKey, LargeBinary
from sqlalchemy.orm import Mapped, mapped_column

from compilewatch_server.db.models.base import Base


class RunCacheRow(Base):
    """A copy of what deciding needs from a bug's runs, made by each assessment.

    Runs lie on disk in the order they arrived, so one bug's are spread over a page each.
    """

    __tablename__ = "packs"

    bug_id: Mapped[str] = mapped_column(ForeignKey("bugs.id"), primary_key=True)
    input_version: Mapped[int] = mapped_column("news")
    """It is used only while the bug's `input_version` is still this."""
    key: Mapped[str]
    """The revision, the harness version and the fields that it holds."""
    content: Mapped[bytes] = mapped_column(LargeBinary)
    """Compressed JSON."""
