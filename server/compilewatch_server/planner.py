"""Compares what should be known with what is stored, and asks for the difference.

It keeps no queue, so a lost job, a restart and a new bug need no handling of their own.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import IntEnum
from itertools import takewhile

from packaging.version import Version
from sqlalchemy import select
from sqlalchemy.orm import Session

from compilewatch_common.bugs import Bug
from compilewatch_common.jobs import BuildSpec, Job, Task
from compilewatch_common.settings import ChannelSettings
from compilewatch_server.catalog_sync import catalog_bugs
from compilewatch_server.discovery import pick_version
from compilewatch_server.history.assessment import History, Runs, assess
from compilewatch_server.history.loading import current_runs
from compilewatch_server.history.points import Attempt
from compilewatch_server.models import BuildRow

DEFAULT_NIGHTLIES = 14
MAX_TASKS = 500
"""So that a new nightly does not wait long behind a large catalog's backfill."""
QUICK_RETRIES = [timedelta(seconds=seconds) for seconds in (2, 10, 30)]
SLOW_RETRY = timedelta(days=1)


class Urgency(IntEnum):
    CONFIRMATION = 0
    NEWEST = 1
    BACKFILL = 2


@dataclass(frozen=True)
class Scope:
    channels: Sequence[ChannelSettings]
    started_at: datetime
    """`infra` from before this is tried once more at once: whoever restarted us may have mended it."""
    versions: Sequence[str] = ()
    """If any, these are run in place of each channel's own selection."""


@dataclass
class Batch:
    build: BuildSpec
    priority: tuple[Urgency, int]
    tasks: list[Task] = field(default_factory=list)

    def job(self) -> Job:
        return Job(build=self.build, tasks=self.tasks[:MAX_TASKS])


@dataclass
class Plan:
    batches: list[Batch] = field(default_factory=list)
    """Most urgent first."""
    retries: list[datetime] = field(default_factory=list)
    """When each task that is waiting out an `infra` falls due."""


def plan(session: Session, scope: Scope, moment: datetime, warm: BuildSpec | None = None) -> Plan:
    """`warm` is the build that the worker has ready; its confirmations go first."""
    runs = current_runs(session)
    bugs = catalog_bugs(session)
    histories = {bug.id: assess(runs.get(bug.id, {}), bug.meta) for bug in bugs}
    result = Plan()
    for channel in scope.channels:
        rows = session.scalars(select(BuildRow).filter_by(channel=channel.name))
        builds = {row.version: row for row in rows if row.wheels}
        wanted = wanted_builds(
            channel, [version for version in builds if builds[version].listed], scope.versions
        )
        ranks = {version: rank for rank, version in enumerate(ends_then_middles(wanted))}
        batches: dict[str, Batch] = {}
        for bug in (bug for bug in bugs if channel.device in bug.meta.devices):
            bug_runs = runs.get(bug.id, {})
            history = histories[bug.id].get(channel.name, History([]))
            for version, urgency, tasks in _needs(bug, bug_runs, history, wanted):
                due = _due_at(bug_runs.get(channel.name, {}).get(version, []), scope.started_at)
                if due and due > moment:
                    result.retries.append(due)
                elif version in builds:
                    priority = (urgency, ranks.get(version, 0))
                    if version not in batches:
                        batches[version] = Batch(build_spec(builds[version], channel), priority)
                    batches[version].priority = min(batches[version].priority, priority)
                    batches[version].tasks += tasks
        result.batches += batches.values()
    result.batches.sort(key=lambda batch: (batch.priority[0], batch.build != warm, batch.priority[1]))
    return result


def build_spec(row: BuildRow, channel: ChannelSettings) -> BuildSpec:
    return BuildSpec(
        channel=channel.name, device=channel.device, version=row.version, index=row.index, wheels=row.wheels
    )


def wanted_builds(channel: ChannelSettings, listed: list[str], named: Sequence[str] = ()) -> list[str]:
    """Oldest first. Without a `backfill`: the newest nightlies, and the newest patch of each minor."""
    if named:
        return sorted(filter(None, {pick_version(text, listed) for text in named}), key=Version)
    ordered = sorted(listed, key=Version)
    if channel.backfill:
        return ordered[-channel.backfill :]
    minors = {
        Version(version).release[:2]: version for version in ordered if not Version(version).is_prerelease
    }
    nightlies = [version for version in ordered if Version(version).is_prerelease][-DEFAULT_NIGHTLIES:]
    return sorted([*minors.values(), *nightlies], key=Version)


def ends_then_middles(ordered: list[str]) -> Iterator[str]:
    """The newest, the oldest, then the middle of each gap, the newer gap first."""
    yield from ordered[-1:] + ordered[:-1][:1]
    gaps = deque([(0, len(ordered) - 1)])
    while gaps:
        low, high = gaps.popleft()
        if high - low > 1:
            middle = (low + high) // 2
            yield ordered[middle]
            gaps += [(middle, high), (low, middle)]


def _needs(
    bug: Bug, runs: Runs, history: History, wanted: list[str]
) -> Iterator[tuple[str, Urgency, list[Task]]]:
    verdicts = {point.build: point.verdict for point in history.points}
    untried = [Version(version) for version in wanted if version not in verdicts]
    confirming = set()
    for request in history.requests:
        # Across builds that are about to be run, the difference will move; only the status cannot wait.
        will_move = any(Version(request.low) < version < Version(request.high) for version in untried)
        if request.build not in confirming and (request.build in wanted[-1:] or not will_move):
            confirming.add(request.build)
            yield request.build, Urgency.CONFIRMATION, [Task(bug=bug, fresh=fresh) for fresh in request.fresh]
    attempts = (attempt for builds in runs.values() for attempts in builds.values() for attempt in attempts)
    known = sorted({attempt.failure for attempt in attempts if attempt.failure})
    for version in wanted:
        if verdicts.get(version, "infra") == "infra":
            urgency = Urgency.NEWEST if version == wanted[-1] else Urgency.BACKFILL
            yield version, urgency, [Task(bug=bug, timed=True, layered=known)]


def _due_at(attempts: Sequence[Attempt], started_at: datetime) -> datetime | None:
    broken: list[Attempt] = list(takewhile(lambda attempt: attempt.verdict == "infra", reversed(attempts)))
    if not broken or broken[0].finished_at < started_at:
        return None
    wait = QUICK_RETRIES[len(broken) - 1] if len(broken) <= len(QUICK_RETRIES) else SLOW_RETRY
    return broken[0].finished_at + wait
