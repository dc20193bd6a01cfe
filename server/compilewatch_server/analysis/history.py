"""A bug's points in one channel, with what follows from them."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from compilewatch_common.vocabulary import Layer, Status
from compilewatch_server.analysis.points import Point
from compilewatch_server.analysis.steps import Step


class Standing(NamedTuple):
    status: Status
    since: str | None = None
    """The build from which the status holds."""
    as_of: str | None = None
    """The newest build with evidence."""
    fallback: bool = False
    layer: Layer | None = None


class Request(NamedTuple):
    """More attempts on one build, because of a difference between the builds `low` and `high`."""

    build: str
    fresh: list[bool]
    low: str
    high: str


@dataclass
class History:
    points: list[Point]
    platform: str | None = None
    """That of the channel's latest run, where further attempts are expected to be made."""
    steps: list[Step] = field(default_factory=list)
    standing: Standing = field(default=Standing("unknown"))
    requests: list[Request] = field(default_factory=list)
    missing: str = ""
    """In a sentence, the run that would settle an `unknown` status and that can no longer be made."""

    @cached_property
    def evidence(self) -> list[Point]:
        return [point for point in self.points if point.has_evidence]
