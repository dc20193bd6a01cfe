"""What runs showed."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from compilewatch_common.jobs import Environment, Timings
from compilewatch_common.vocabulary import Device, Kind, Layer, Verdict
from compilewatch_server.analysis.inference import Basis
from compilewatch_server.web.schemas.base import Schema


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
