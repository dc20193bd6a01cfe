"""The tables that a configuration file has one of each, such as `[alerts]`."""

import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ByteSize,
    Field,
    IPvAnyNetwork,
    SecretStr,
    field_validator,
    model_validator,
)

from compilewatch_common.vocabulary import MOST_VARIANTS

_HOUR = 3600
_SHORTEST_TOKEN = 16
_ADDRESS = re.compile(r"rediss?://([^/?#\[\];\s]*@)?([\w.-]+|\[[\da-fA-F:]+\])(:\d{1,5})?(/\d*)?(\?\S*)?")


def _absolute(path: Path) -> Path:
    return path.expanduser().absolute()


def _nothing_else(value: object) -> object:
    """Refuse trailing text, since pydantic would take `1,5 GB` for one byte."""
    if isinstance(value, str) and not re.fullmatch(r"\s*\d*\.?\d+\s*[A-Za-z]*\s*", value):
        raise ValueError('write a size like "1.5 GB"')
    return value


Size = Annotated[ByteSize, BeforeValidator(_nothing_else)]
AbsolutePath = Annotated[Path, AfterValidator(_absolute)]
Seconds = Annotated[float, Field(ge=0, le=10**8)]


class GitHubSettings(BaseModel, extra="forbid"):
    api_url: str = "https://api.github.com"
    token: SecretStr | None = None
    search: str | None = None
    interval: float = Field(default=3600, gt=0)


class BisectionSettings(BaseModel, extra="forbid"):
    automatic: bool = True
    clone: AbsolutePath | None = None
    """A git clone of PyTorch. Only the process that plans reads it, so it need not exist on workers."""
    archive_budget: Size = Field(default=ByteSize(0), ge=0)
    """For the wheels that a worker keeps. Zero keeps none."""


class ExplanationSettings(BaseModel, extra="forbid"):
    automatic: bool = True
    budget: float = Field(default=600, gt=0)
    """Seconds for one failure."""


class VariantSettings(BaseModel, extra="forbid"):
    automatic: bool = True
    count: int = Field(default=24, ge=1, le=MOST_VARIANTS)
    budget: float = Field(default=600, gt=0)
    """Seconds for one bug."""


class CheckSettings(BaseModel, extra="forbid"):
    keep_days: float = Field(default=7, ge=1, le=3650)
    at_once: int = Field(default=5, ge=0)
    """Unfinished checks for one token."""
    per_day: int = Field(default=200, ge=0)


class KernelSettings(BaseModel, extra="forbid"):
    budget: Size = ByteSize(10**9)
    """The room for compiled kernels. With none, every run compiles its own."""
    timed_every: int | None = Field(default=None, ge=1)
    """If set, a bug's compile is timed whole, reusing no kernel, on releases and one nightly in so many."""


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


class ApiSettings(BaseModel, extra="forbid"):
    requests_per_minute: int = Field(default=1800, ge=0)
    """From one client to one server process. 0 is no limit."""
    max_body: Size = Field(default=ByteSize(2_000_000), ge=1000)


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


class OperationsSettings(BaseModel, extra="forbid"):
    log_format: Literal["text", "json"] = "text"
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    keep_logs_days: int = Field(default=180, ge=0, le=36500)
    """For runs' logs. 0 keeps them for ever."""
