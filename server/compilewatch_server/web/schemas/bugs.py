"""Bugs, and reports on their way to becoming bugs."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from compilewatch_common.vocabulary import Device, Kind, Layer, Status
from compilewatch_server.web.schemas.base import ChannelName, Schema


class Standing(Schema):
    status: Status = "unknown"
    since: str | None = Field(None, description="The build from which the status holds.")
    as_of: str | None = Field(None, description="The newest build that it rests on.")
    fallback: bool = Field(False, description="It passes only by falling back to eager.")
    layer: Layer | None = None


class BugSummary(Schema):
    id: str
    title: str
    status: dict[ChannelName, Status]
    standing: dict[ChannelName, Standing]
    upstream: str | None
    upstream_state: str | None
    labels: list[str]
    devices: list[Device]
    reported_kind: Kind | None
    kind: Kind | None = Field(None, description="Of the reference failure, or else of the report.")
    signature: str | None = Field(None, description="The reference failure, as last worded.")
    changed_at: datetime | None = Field(None, description="Of the build that last changed its verdict.")
    unverified: bool = Field(description="Written without the hardware, and not yet seen to fail.")
    in_catalog: bool


class BugDetail(BugSummary):
    revision: str
    revisions: list[str] = Field(description="Every revision, oldest first.")
    reported_version: str | None
    reported_error: str | None
    workaround: str | None
    script: str


class Submission(BaseModel):
    model_config = ConfigDict(extra="forbid")

    report: str = Field(description="A report's text, a script, or a GitHub issue's URL.")
    upstream: str | None = None
    preview: bool = Field(False, strict=True, description="Say what would be added, and add nothing.")


class Submitted(Schema):
    id: str
    title: str
    script: str
    devices: list[Device]
    reported_version: str | None
    reported_error: str | None
    notes: list[str]
    created: bool
    duplicate: bool


class Candidate(Schema):
    id: int
    upstream: str
    title: str
    state: Literal["pending", "approved", "rejected", "unusable"]
    bug_id: str | None
    script: str | None
    notes: list[str]
