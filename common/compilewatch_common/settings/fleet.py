"""The `[fleet]` table."""

import re
from pathlib import Path

from pydantic import BaseModel, Field, SecretStr, field_validator

_SHORTEST_TOKEN = 16
_ADDRESS = re.compile(r"rediss?://([^/?#\[\];\s]*@)?([\w.-]+|\[[\da-fA-F:]+\])(:\d{1,5})?(/\d*)?(\?\S*)?")


class FleetSettings(BaseModel, extra="forbid"):
    broker: SecretStr | None = None
    token: SecretStr | None = None
    server: str | None = Field(default=None, pattern=r"^https?://[^\s?#]+$")
    batch: int = Field(default=50, ge=1, le=500)
    lease: float = Field(default=60, ge=5, le=3600)
    health_file: Path | None = None

    @field_validator("broker")
    @classmethod
    def _redis(cls, broker: SecretStr | None) -> SecretStr | None:
        if broker is not None and not _ADDRESS.fullmatch(broker.get_secret_value()):
            raise ValueError(
                "it must be a Redis address, like redis://:password@host:6379/0, with any "
                "punctuation in the password percent-encoded"
            )
        return broker

    @field_validator("token")
    @classmethod
    def _usable(cls, token: SecretStr | None) -> SecretStr | None:
        if token is None:
            return None
        text = token.get_secret_value().strip()
        if len(text) < _SHORTEST_TOKEN or not (text.isascii() and text.isprintable()):
            raise ValueError(f"it must be {_SHORTEST_TOKEN} or more printable ASCII characters")
        return SecretStr(text)
