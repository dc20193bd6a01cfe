"""The `[fleet]` table."""

from pydantic import BaseModel, ConfigDict, SecretStr


class FleetSettings(BaseModel):
    model_config = ConfigDict(extra="forbid")

    broker: SecretStr | None = None
