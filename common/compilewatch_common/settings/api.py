"""The `[api]` table."""

from pydantic import BaseModel, ByteSize, Field

from compilewatch_common.settings.sizes import Size


class ApiSettings(BaseModel, extra="forbid"):
    requests_per_minute: int = Field(default=1800, ge=0)
    """From one client to one server process. 0 is no limit."""
    max_body: Size = Field(default=ByteSize(2_000_000), ge=1000)
