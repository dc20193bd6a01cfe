"""The `[explanations]` table."""

from pydantic import BaseModel, Field


class ExplanationSettings(BaseModel, extra="forbid"):
    automatic: bool = True
    budget: float = Field(default=600, gt=0)
    """Seconds for one failure."""
