"""Everything that follows from one bug's runs: its histories, its differences, and what to run next."""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

from compilewatch_common.bugs import Bug
from compilewatch_common.versions import version_key
from compilewatch_common.vocabulary import NEVER_FAILED, Device
from compilewatch_server.analysis.devices import ByDevice
from compilewatch_server.analysis.findings import Conclusion, Finding
from compilewatch_server.analysis.history import History
from compilewatch_server.analysis.points import Point
from compilewatch_server.analysis.search import Search, narrow
from compilewatch_server.analysis.steps import Step
from compilewatch_server.analysis.work_steps import work_steps

_ATTEMPTS_FOR_NO_CHANGE = 10


class Urgency(IntEnum):
    CONFIRMATION = 0
    NEWEST = 1
    BISECTION = 2
    CHECK = 3
    BACKFILL = 4
    EXPLANATION = 5
    VARIATION = 6


class Build(NamedTuple):
    id: int
    is_runnable: bool
    is_listed: bool
    commit: str | None
    date: datetime


@dataclass
class Channel:
    device: Device
    builds: dict[str, Build]
    """By version, oldest first."""

    @cached_property
    def order(self) -> list[str]:
        return list(self.builds)

    @cached_property
    def runnable(self) -> set[str]:
        return {version for version, build in self.builds.items() if build.is_runnable}


class Need(NamedTuple):
    urgency: Urgency
    channel: str
    build: str
    fresh: list[bool]
    low: str
    high: str


@dataclass
class ChangeSearch:
    """A difference, and how far its narrowing has come."""

    step: Step
    search: Search
    channel: Channel
    tried: Container[str]
    """The builds on which the bug has any run."""
    releases: tuple[str, str] | None = None
    bisection_id: int | None = None
    """Set once it is stored as a change."""

    @property
    def is_a_change(self) -> bool:
        """Whether it is confirmed. A difference in work must also have no build left to try inside it."""
        return self.step.is_confirmed and not (self.step.work and self.search.probe)

    @property
    def has_commits(self) -> bool:
        return all(self.channel.builds[end.build].commit for end in (self.step.before, self.step.after))

    def finding(self, before: str, after: str) -> Finding:
        """Describe the narrowing so far. The stored ends differ from the step's while it is unconfirmed."""
        order = self.channel.order
        untested = order[order.index(before) + 1 : order.index(after)]
        finding = Finding(
            type=self.step.type,
            before=before,
            after=after,
            untested=untested,
            not_run=[build for build in untested if build not in self.tried],
            confidence=self.search.confidence if self.step.is_confirmed else None,
            releases=self.releases,
        )
        return finding if self.search.is_open else finding.ended_at_builds()


@dataclass
class Asked:
    """A bisection that someone requested. It is answered by a difference or by a conclusion."""

    id: int
    channel: str
    low: str
    high: str
    asked_at: datetime
    answer: ChangeSearch | Conclusion | None = None
    note: str = ""
    """With `untestable`, why."""

    def overlaps(self, channel: str, step: Step) -> bool:
        low, high = version_key(step.before.build), version_key(step.after.build)
        return channel == self.channel and low < version_key(self.high) and version_key(self.low) < high


@dataclass
class BugAnalysis:
    bug: Bug
    is_tracked: bool
    histories: dict[str, History]
    asked: Sequence[Asked] = ()
    left_failing: Mapping[str, str] = field(default_factory=dict)
    """By channel, the last build on which the bug was known to fail before its script was edited."""
    searches: dict[str, list[ChangeSearch]] = field(default_factory=dict)
    needs: list[Need] = field(default_factory=list)

    def by_device(self, channels: Mapping[str, Channel]) -> ByDevice:
        return ByDevice(
            self.bug.meta, self.histories, {name: channels[name].device for name in self.histories}
        )


def interpret(analysis: BugAnalysis, channels: Mapping[str, Channel], automatic: bool) -> BugAnalysis:
    """Fill in an analysis's searches and needs. Without `automatic`, bisect only what was asked for."""
    for name, history in analysis.histories.items():
        channel = channels[name]
        points = {point.build: point for point in history.points}
        runnable = channel.runnable if analysis.is_tracked else set()
        analysis.searches[name] = []
        for step in history.steps + work_steps(analysis.bug, history.evidence, channel.runnable):
            may_probe = automatic or any(asked.overlaps(name, step) for asked in analysis.asked)
            search = narrow(step, channel.order, points, runnable, history.platform, may_probe)
            analysis.searches[name].append(ChangeSearch(step, search, channel, points))
        analysis.needs += _needs(name, channel, history, analysis.searches[name])
        # A fix must not go unnoticed because the edited script is run only on builds that have it.
        old = analysis.left_failing.get(name)
        if old in runnable and old not in points and history.standing.status in NEVER_FAILED:
            analysis.needs.append(Need(Urgency.BACKFILL, name, old, [False], old, old))
    everywhere = [each for searches in analysis.searches.values() for each in searches]
    for each in everywhere:
        each.releases = _among_releases(each, everywhere)
    for asked in analysis.asked:
        _answer(asked, analysis, channels[asked.channel])
    return analysis


def _needs(name: str, channel: Channel, history: History, searches: list[ChangeSearch]) -> Iterator[Need]:
    broken = {
        point.build for point in history.points if point.attempts[-1].verdict == "infra" and point.is_broken
    }
    # A build that is broken and has left the index is not going to come back.
    gone = {build for build in broken if not channel.builds[build].is_listed}
    for request in history.requests:
        if request.build not in gone:
            yield Need(Urgency.CONFIRMATION, name, request.build, request.fresh, request.low, request.high)
    for each in searches:
        ends = each.step.before.build, each.step.after.build
        for build, fresh in each.search.repeats.items():
            yield Need(Urgency.CONFIRMATION, name, build, fresh, *ends)
        if each.search.probe:
            yield Need(Urgency.BISECTION, name, each.search.probe, [False], *ends)
        for build in (broken - gone).intersection(each.search.untested):
            yield Need(Urgency.BACKFILL, name, build, [False], *ends)


def _among_releases(nightly: ChangeSearch, everywhere: list[ChangeSearch]) -> tuple[str, str] | None:
    """Find the same change among releases, for a change whose nightlies in between are gone."""
    low, high = version_key(nightly.step.before.build), version_key(nightly.step.after.build)
    if not (nightly.search.untested and low.is_devrelease):
        return None
    for other in everywhere:
        before, after = version_key(other.step.before.build), version_key(other.step.after.build)
        is_same = (other.step.type, other.channel.device) == (nightly.step.type, nightly.channel.device)
        if is_same and other.step.is_confirmed and not before.is_devrelease and before < high and low < after:
            return other.step.before.build, other.step.after.build
    return None


def _answer(asked: Asked, analysis: BugAnalysis, channel: Channel) -> None:
    history = analysis.histories.get(asked.channel, History([]))
    points = {point.build: point for point in history.points}
    ends = [points.get(asked.low), points.get(asked.high)]

    def need(build: str, fresh: list[bool]) -> None:
        analysis.needs.append(Need(Urgency.BISECTION, asked.channel, build, fresh, asked.low, asked.high))

    waiting = len(analysis.needs)
    for build, point in zip((asked.low, asked.high), ends, strict=True):
        if point is None or (point.verdict == "infra" and not point.is_broken):
            need(build, [False])
    # Whoever asks may have mended what kept a build from running.
    builds = channel.order[channel.order.index(asked.low) : channel.order.index(asked.high) + 1]
    for point in filter(None, map(points.get, builds)):
        is_untried = point.verdict == "infra" and point.attempts[-1].finished_at < asked.asked_at
        if is_untried and point.build in channel.runnable:
            need(point.build, [False])
    if len(analysis.needs) > waiting:
        return
    inside = [each for each in analysis.searches[asked.channel] if asked.overlaps(asked.channel, each.step)]
    inside = [each for each in inside if each.step.is_confirmed or each.search.is_open]
    # The bug coming or going outranks a mere fallback, that another failure, and that a change of speed.
    inside.sort(key=lambda each: _rank(each.step))
    if inside and not inside[0].step.work:
        asked.answer = inside[0]
    elif not all(point and point.has_evidence for point in ends):
        asked.answer = "untestable"
        asked.note = " ".join(_why_untested(point) for point in ends if point and not point.has_evidence)
    else:
        # The bug may show only now and then, so a change of speed is not the answer yet.
        for point in filter(None, ends):
            missing = point.missing_attempts(history.platform, _ATTEMPTS_FOR_NO_CHANGE)
            if missing and not point.is_broken:
                need(point.build, missing)
        asked.answer = None if len(analysis.needs) > waiting else inside[0] if inside else "no_change"


def _rank(step: Step) -> tuple[bool, ...]:
    return step.work is not None, step.type == "changed", step.after.fallback


def _why_untested(point: Point) -> str:
    what = "The bug was skipped on" if point.verdict == "skip" else "It could not be run on"
    return f"{what} {point.build}: {point.shown.reason.rstrip('.')}."
