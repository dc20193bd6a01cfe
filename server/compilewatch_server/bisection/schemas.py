"""Bisections and the changes that they narrow, as the API gives them."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from compilewatch_common.vocabulary import (
    BisectionStage,
    ChangeState,
    ChangeType,
    Kind,
    Layer,
    Mark,
)
from compilewatch_server.analysis.findings import Commit, Conclusion, Finding
from compilewatch_server.web.schemas import Schema


class Change(Schema):
    id: int
    state: ChangeState
    bug: str
    title: str = Field(description="The bug's.")
    revision: str
    channel: str
    type: ChangeType
    before: str
    after: str
    kind: Kind | None
    signature: str | None = Field(description="The failure that came or went.")
    layer: Layer | None = Field(description="The one that fails, or whose work moved furthest.")
    run: str = Field(description="The run that shows that failure, or the new compile work.")
    fallback: bool = Field(description="`after` passes only by falling back to eager.")
    metric: Literal["compile_work", "compile", "compiled"] | None = Field(
        description="What rose or fell. Only withdrawn changes of earlier releases have the last two."
    )
    ratio: float | None = Field(description="The whole compile work after, over that before.")
    imported: bool
    found_at: datetime
    updated_at: datetime
    bisection: int = Field(description="Its bisection's id. The next three fields are from there.")
    conclusion: Conclusion | None
    sentence: str
    commit: Commit | None = Field(description="The cause, if a single commit was proved to be it.")
    cause: int | None = Field(description="Equal for the changes of many bugs that have one cause.")


class Bisection(Schema):
    id: int
    bug: str
    title: str = Field(description="The bug's.")
    revision: str
    channel: str
    change: int | None = Field(description="Null until a change is found between the two builds.")
    requested: bool = Field(description="Someone asked for it.")
    low: str = Field(description="The older build that it started from.")
    high: str
    stage: BisectionStage
    finding: Finding
    sentence: str = Field(description="The finding, in words.")
    inconclusive: bool
    started_at: datetime
    ended_at: datetime | None


class BisectionRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    bug: str = Field(max_length=200)
    good: str = Field(max_length=100, description="Either version may be the older.")
    bad: str = Field(max_length=100)
    channel: str | None = Field(None, max_length=100, description="By default, one that has both versions.")


class Probe(BaseModel):
    build: str
    mark: Mark
    run: str


class Probes(BaseModel):
    tried: list[Probe] = Field(description="Those nearest the change, oldest first.")
    total: int
