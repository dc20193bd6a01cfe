"""The `[checks]` table."""

from pydantic import BaseModel, Field


class CheckSettings(BaseModel, extra="forbid"):
    keep_days: float = Field(default=7, ge=1, le=3650)
    at_once: int = Field(default=5, ge=0)
    """Unfinished checks for one token."""
    per_day: int = Field(default=200, ge=0)
