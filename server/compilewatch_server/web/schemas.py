"""The shapes of the REST API. Pages render the same objects."""

from datetime import datetime
from typing import Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from compilewatch_common.jobs import Environment, Timings
from compilewatch_common.vocabulary import Device, Kind, Layer, Status, Verdict
from compilewatch_server.history.inference import Basis

T = TypeVar("T")


class Schema(BaseModel):
    model_config = ConfigDict(from_attributes=True)


class Page(Schema, Generic[T]):
    items: list[T]
    next: str | None = Field(description="Pass it as `cursor` for the following page.")


class Standing(Schema):
    status: Status = "unknown"
    since: str | None = Field(None, description="The build from which the status holds.")
    as_of: str | None = Field(None, description="The newest build that it rests on.")
    fallback: bool = Field(False, description="It passes only by falling back to eager.")
    layer: Layer | None = None


class BugSummary(Schema):
    id: str
    title: str
    status: dict[str, Status]
    standing: dict[str, Standing]
    upstream: str | None
    upstream_state: str | None
    labels: list[str]
    devices: list[Device]
    reported_kind: Kind | None
    unverified: bool = Field(description="Written without the hardware, and not yet seen to fail.")
    in_catalog: bool


class BugDetail(BugSummary):
    revision: str
    revisions: list[str] = Field(description="Every revision, oldest first.")
    reported_version: str | None
    reported_error: str | None
    workaround: str | None
    script: str


class HistoryItem(Schema):
    channel: str
    build: str
    verdict: Verdict
    kind: Kind | None
    signature: str | None
    reason: str
    is_reference: bool = Field(description="The failure is the bug's own, not another.")
    layer: Layer | None
    fallback: bool
    confirmed: bool = Field(description="False while a difference awaits its repeats.")
    change: Literal["fixed", "regressed", "changed"] | None = Field(
        description="The confirmed difference from the previous build with evidence."
    )
    attempts: int
    failure_rate: float | None
    imported: bool
    hardware: str = Field(description="Timings are comparable only where this is equal.")
    timings: Timings
    run: str = Field(description="The run that stands for this build.")
    runs: list[str]


class VersionStatus(Schema):
    bug: str
    torch: str
    device: Device
    basis: Basis
    verdict: Verdict | None = None
    kind: Kind | None = None
    signature: str | None = None
    is_reference: bool = False
    fallback: bool = False
    confirmed: bool = False


class Build(Schema):
    channel: str
    version: str
    published_at: datetime | None
    commit: str | None
    listed: bool = Field(description="The index still offers it.")
    wheels: list[str]


class Run(Schema):
    id: str
    bug: str
    revision: str
    channel: str
    build: str
    harness_version: int
    verdict: Verdict
    kind: Kind | None
    signature: str | None
    reason: str
    layer: Layer | None
    graphs: int | None
    graph_breaks: int | None
    fresh: bool
    imported: bool
    timings: Timings
    environment: Environment
    finished_at: datetime
    log: str


class Channel(Schema):
    name: str
    device: Device
    polled_at: datetime | None
    reached_at: datetime | None
    problem: str | None
    builds: int
    newest: str | None


class Overview(Schema):
    activity: str
    remaining: int = Field(description="Runs that are planned and due.")
    channels: list[Channel]
    catalog_problems: list[str]


class Submission(BaseModel):
    model_config = ConfigDict(extra="forbid")

    report: str = Field(description="A report's text, a script, or a GitHub issue's URL.")
    upstream: str | None = None
    preview: bool = Field(False, description="Say what would be added, and add nothing.")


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
