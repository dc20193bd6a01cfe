"""The `[operations]` table."""

from typing import Literal

from pydantic import BaseModel, Field


class OperationsSettings(BaseModel, extra="forbid"):
    log_format: Literal["text", "json"] = "text"
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    keep_logs_days: int = Field(default=180, ge=0, le=36500)
    """For runs' logs. 0 keeps them for ever."""
