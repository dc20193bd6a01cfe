"""A bug's points in one channel, with what follows from them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Literal, NamedTuple

from packaging.version import Version

from compilewatch_common.versions import version_key
from compilewatch_common.vocabulary import Layer, Status
from compilewatch_server.analysis.points import Point
from compilewatch_server.analysis.steps import Step

Basis = Literal["measured", "inferred", "unknown"]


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


def point_for(version: Version, histories: Iterable[History]) -> tuple[Basis, Point | None]:
    """Find the point that speaks for a version: its own, or the older of two like ones around it."""
    histories = list(histories)
    measured = [
        p for h in histories for p in h.points if version_key(p.build) == version and p.verdict != "infra"
    ]
    if measured:
        # Where channels disagree about one version, a failure is the safer thing to say.
        return "measured", max(measured, key=lambda point: (point.failures > 0, point.has_evidence))
    for history in histories:
        for before, after in pairwise(history.evidence):
            low, high = version_key(before.build), version_key(after.build)
            if not (low < version < high and low.is_devrelease == version.is_devrelease):
                continue
            agree = before.is_like(after) and before.is_confirmed and after.is_confirmed
            spans_no_untested_minor = low.major == high.major and high.minor - low.minor <= 1
            if agree and spans_no_untested_minor:
                return "inferred", before
    return "unknown", None
