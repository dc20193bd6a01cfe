"""Reports on their way to becoming bugs."""

from pydantic import BaseModel, ConfigDict, Field

from compilewatch_common.vocabulary import Device
from compilewatch_server.catalog.candidates import CandidateState
from compilewatch_server.explanations.schemas import SimilarBug
from compilewatch_server.web.schemas import Schema


class Submission(BaseModel):
    model_config = ConfigDict(extra="forbid")

    report: str = Field(description="A report's text, a script, or a GitHub issue's URL or number.")
    upstream: str | None = None
    preview: bool = Field(False, strict=True, description="Say what would be added, and add nothing.")
    files: dict[str, str] = Field(
        default={}, description="For a script whose block lists `files`: the content of each, in base64."
    )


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
    similar: list[SimilarBug] = Field(description="Other bugs of which it may be a duplicate.")


class Candidate(Schema):
    id: int
    upstream: str
    title: str
    state: CandidateState
    bug_id: str | None
    script: str | None
    notes: list[str]
    parent: str | None = Field(description="For a failing variant, its fixed bug, whose issue is `upstream`.")
    duplicate: bool = Field(False, description="It was approved, but the catalog has it already as `bug_id`.")
    in_catalog_as: str | None = Field(None, description="The bug that tracks it now, however that was added.")
    upstream_state: str | None = Field(None, description="Of its issue, as GitHub last gave it.")
    similar: list[SimilarBug] = Field([], description="While it waits, the bugs that it may duplicate.")
