"""The `[variants]` table."""

from pydantic import BaseModel, Field

from compilewatch_common.variants import MOST_VARIANTS


class VariantSettings(BaseModel, extra="forbid"):
    automatic: bool = True
    count: int = Field(default=24, ge=1, le=MOST_VARIANTS)
    budget: float = Field(default=600, gt=0)
    """Seconds for one bug."""
