"""The `[bisection]` table."""

from pathlib import Path

from pydantic import BaseModel, ByteSize, ConfigDict


class BisectionSettings(BaseModel):
    model_config = ConfigDict(extra="forbid")

    automatic: bool = True
    clone: Path | None = None
    archive_budget: ByteSize = ByteSize(0)
