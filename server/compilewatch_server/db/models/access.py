"""API tokens."""

from datetime import datetime

from sqlalchemy.orm import Mapped, mapped_column

from compilewatch_server.db.models.base import Base, now


class TokenRow(Base):
    __tablename__ = "tokens"

    name: Mapped[str] = mapped_column(primary_key=True)
    digest: Mapped[str] = mapped_column(unique=True)
    scopes: Mapped[str] = mapped_column(server_default="bugs")
    """Separated by spaces."""
    created_at: Mapped[datetime] = mapped_column(default=now)
