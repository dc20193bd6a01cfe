"""The `[alerts]` table."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, IPvAnyNetwork, SecretStr, model_validator

Seconds = Annotated[float, Field(ge=0, le=10**8)]
_HOUR = 3600


class SmtpSettings(BaseModel, extra="forbid"):
    host: str = ""
    port: int = Field(default=587, ge=1, le=65535)
    security: Literal["starttls", "tls", "none"] = "starttls"
    username: str = ""
    password: SecretStr = SecretStr("")
    sender: str = Field(default="", pattern=r"^([\w.+-]+@[\w.-]+)?$")

    @model_validator(mode="after")
    def _complete(self) -> "SmtpSettings":
        if self.host and not self.sender:
            raise ValueError("sender is required with host")
        return self


class AlertSettings(BaseModel, extra="forbid"):
    digest_wait: Seconds = 4 * _HOUR
    follow_up_wait: Seconds = 48 * _HOUR
    timeout: float = Field(default=15, gt=0, le=600)
    retry_delays: list[Seconds] = [5, 60, 300, 1800, 2 * _HOUR, 5 * _HOUR, 10 * _HOUR, 24 * _HOUR, 24 * _HOUR]
    allow_networks: list[IPvAnyNetwork] = []
    signups_per_client: int = Field(default=20, ge=0)
    signups_per_address: int = Field(default=10, ge=0)
    github_comments: list[Annotated[str, Field(pattern=r"^[\w.-]+/[\w.-]+$")]] = []
    smtp: SmtpSettings = SmtpSettings()
