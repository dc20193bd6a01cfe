"""A bug's history as a list with one item for each build."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from compilewatch_common.outcomes import Timings
from compilewatch_common.vocabulary import Kind, Layer, Mark, Verdict
from compilewatch_server.analysis.history import History
from compilewatch_server.analysis.points import Point


class HistoryItem(BaseModel):
    model_config = ConfigDict(json_schema_serialization_defaults_required=True)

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
    mark: Mark = Field(description="The verdict, with another failure and a fallback told apart.")
    harness_version: int = Field(description="Of the run that stands for this build.")

    def without_details(self) -> "HistoryItem":
        return self.model_copy(update={"signature": None, "reason": "", "timings": Timings()})


def history_items(found: Mapping[str, History], channel: str | None = None) -> list[HistoryItem]:
    """List the builds of histories, by channel and then oldest first."""
    return [
        _history_item(name, point, changes.get(point.build))
        for name, series in sorted(found.items())
        if not channel or channel == name
        for changes in [{step.after.build: step.type for step in series.steps if step.is_confirmed}]
        for point in series.points
    ]


def point_facts(point: Point) -> dict[str, Any]:
    """Return the fields by which the API describes what a build showed."""
    return {
        "verdict": point.verdict,
        "kind": point.shown.kind,
        "signature": point.shown.signature,
        "is_reference": point.is_reference,
        "fallback": point.fallback,
        "confirmed": point.is_confirmed,
    }


def _history_item(channel: str, point: Point, change: str | None) -> HistoryItem:
    timed = point.timed
    return HistoryItem(
        **point_facts(point),
        channel=channel,
        build=point.build,
        reason=point.shown.reason,
        layer=point.layer,
        change=change,
        attempts=len(point.counted),
        failure_rate=point.failures / len(point.counted) if point.has_evidence else None,
        imported=point.shown.imported,
        hardware=timed.hardware,
        timings=timed.timings,
        run=point.shown.id,
        runs=[attempt.id for attempt in point.attempts],
        mark=point.mark,
        harness_version=point.harness_version,
    )
