"""The `[operations]` table."""

from pydantic import BaseModel, ConfigDict


class OperationsSettings(BaseModel):
    model_config = ConfigDict(extra="forbid")
