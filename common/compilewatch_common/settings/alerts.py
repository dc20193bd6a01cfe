"""The `[alerts]` table."""

from pydantic import BaseModel, ConfigDict


class AlertSettings(BaseModel):
    model_config = ConfigDict(extra="forbid")
