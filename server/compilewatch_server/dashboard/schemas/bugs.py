"""Bugs, and their status in each channel."""

from datetime import datetime

from pydantic import Field

from compilewatch_common.vocabulary import Device, Kind, Layer, Status
from compilewatch_server.web.schemas import ChannelName, Schema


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
    cause: str | None = Field(
        None,
        description="What it is grouped by: the signature or, for a wrong result, operators and culprit.",
    )
    changed_at: datetime | None = Field(None, description="Of the build that last changed its verdict.")
    unverified: bool = Field(description="Written without the hardware, and not yet seen to fail.")
    in_catalog: bool
    suite: str | None = Field(None, description="The suite of which it is a test.")


class BugDetail(BugSummary):
    revision: str
    revisions: list[str] = Field(description="Every revision, oldest first.")
    reported_version: str | None
    reported_error: str | None
    workaround: str | None
    notes: list[str] = Field(description="What the importer repaired or guessed.")
    withheld: bool = Field(
        description="It is a test of a private suite, and no token came. Its script and failure are empty."
    )
    script: str
    operators: list[str] = Field(description="Those that its compiled graphs have had.")
    dtypes: list[str]
    max_graphs: int | None = Field(description="A run fails if it compiles more graphs.")
    max_graph_breaks: int | None = Field(description="A run fails if it has more graph breaks.")
    reported_warning: str | None = Field(description="A run fails if only compiling logs this text.")
    expects_refusal: str | None = Field(description="A run fails unless the compiler raises this.")
    max_compile_ratio: float | None = Field(description="The most compile time, over the build's sample's.")
    max_slowdown: float | None = Field(description="The most time for the compiled call, over eager's.")
    models: list[str] = Field(description="The Hugging Face repositories that the script loads.")
    files: list[str] = Field(description="Its helper modules and data, as paths in its folder.")
