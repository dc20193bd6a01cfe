"""Compares what should be known with what is stored, and asks for the difference.

Each plan starts from the stored runs, so after a restart or a lost job the same runs are asked for again.
"""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cache
from typing import NamedTuple

from sqlalchemy import ColumnElement, and_, or_, select
from sqlalchemy.orm import Session

from compilewatch_common.jobs import BuildSpec, Overlay
from compilewatch_common.settings import ChannelSettings
from compilewatch_common.vocabulary import HARNESS_VERSION
from compilewatch_server.analysis.bug_analysis import Urgency
from compilewatch_server.analysis.versions import pick_version, version_key
from compilewatch_server.db.models import (
    BugRow,
    BuildRow,
    CommitRunRow,
    NeedRow,
    PointRow,
    ProjectRow,
    QueueRow,
    RunRow,
    SummaryRow,
)
from compilewatch_server.db.models.records import STILL_BLIND
from compilewatch_server.results.blindness import is_dim
from compilewatch_server.scheduling.checks import waiting_checks
from compilewatch_server.scheduling.studies import unexplained, unvaried

DEFAULT_NIGHTLIES = 14
QUICK_RETRIES = [timedelta(seconds=seconds) for seconds in (2, 10, 30)]
SLOW_RETRY = timedelta(days=1)
_TROUBLE_RETRY = timedelta(hours=1)
_PACKAGE_PATIENCE = timedelta(days=2)
"""A nightly of torchvision follows torch's by some hours, or by a day."""

# A bug that awaits assessment is left for the next plan: its points and needs lack its latest runs.
_PLANNABLE = and_(
    BugRow.in_catalog, BugRow.input_version == BugRow.assessed_version, BugRow.problem.is_(None)
)
# These fetch something, wait out a limit, repeat for timings or build a whole library.
_SLOW = or_(
    *(
        BugRow.meta[key].as_string().is_not(None)
        for key in ("models", "dependencies", "timeout", "max_compile_ratio", "max_slowdown")
    ),
    BugRow.meta["reported_kind"].as_string() == "timeout",
    *(BugRow.script.contains(word, autoescape=True) for word in ("aoti_", "aot_compile", "cpp_wrapper")),
)


@dataclass(frozen=True)
class Scope:
    channels: Sequence[ChannelSettings]
    started_at: datetime
    """`infra` from before this is tried once more at once: whoever restarted us may have mended it."""
    versions: Sequence[str] = ()
    """If any, these are run in place of each channel's own selection, and nothing is bisected."""
    backfills: bool = True
    """Without it, only what confirmations and bisections need is run."""
    studies: Sequence[Urgency] = ()
    """Which of explanations and variations are planned."""
    suites: Mapping[str, int] = field(default_factory=dict)
    """On how many of each channel's newest builds each suite is run."""


class PlannedRun(NamedTuple):
    """One attempt at one bug."""

    bug_id: str
    fresh: bool = False
    is_first: bool = False
    """The first attempt on a build also takes timings and finds the layer."""
    probe: bool = False


@dataclass
class Batch:
    build: BuildSpec
    commit: str
    """To lay over the build, or empty. For a check, it names the patch."""
    priority: tuple[Urgency, int]
    runs: list[PlannedRun]
    """Most urgent first."""
    check: str = ""
    """The check that it is for, or the project whose tests are to be listed."""

    @property
    def is_study(self) -> bool:
        """Whether its runs explain or vary. They take minutes, so a job gets only as many as run at once."""
        return self.priority[0] >= Urgency.EXPLANATION

    @property
    def needs_git(self) -> bool:
        return bool(self.commit) and not self.check


@dataclass
class Plan:
    batches: list[Batch] = field(default_factory=list)
    """Most urgent first."""
    retries: list[datetime] = field(default_factory=list)
    """When each task that is waiting out an `infra` falls due."""


_Work = dict[tuple[str, str], dict[str, tuple[Urgency, list[PlannedRun]]]]
"""By version and commit, then by bug."""


def plan(session: Session, scope: Scope, moment: datetime, warm: BuildSpec | None = None) -> Plan:
    """List the runs that are due. `warm`, the build that the worker has ready, goes first among equals."""
    result = Plan()
    listing: dict[str, str] = {}
    slow_bugs = cache(lambda: set(session.scalars(select(BugRow.id).where(_SLOW))))
    for channel in scope.channels:
        known = select(BuildRow.version, BuildRow.id, BuildRow.listed).filter_by(channel=channel.name)
        rows = session.execute(known.where(BuildRow.index != "")).all()
        ids = {version: key for version, key, _ in rows}
        listed = [version for version, _, is_listed in rows if is_listed]
        wanted = wanted_builds(channel, listed, scope.versions) if scope.backfills else []
        ranks = {version: rank for rank, version in enumerate(ends_then_middles(wanted))}
        work = _first_runs(session, channel, {version: ids[version] for version in wanted}, scope.suites)
        _add_needs(session, work, channel, wanted, bisects=not scope.versions)
        for key in _unlisted(session, channel, moment) if wanted else ():
            if listing.setdefault(key, channel.name) == channel.name:
                newest = build_spec(session.get_one(BuildRow, ids[wanted[-1]]), channel)
                result.batches.append(Batch(newest, "", (Urgency.NEWEST, 0), [PlannedRun(key)], key))
        for (version, commit), by_bug in work.items():
            if not by_bug:
                continue
            waits = _waits(session, ids[version], commit, scope.started_at)
            waiting = {bug for bug in by_bug if waits.get(bug, moment) > moment}
            result.retries += [waits[bug] for bug in waiting]
            if due := sorted(each for bug, each in by_bug.items() if bug not in waiting):
                due.sort(key=lambda each: (each[0], any(run.bug_id in slow_bugs() for run in each[1])))
                build = build_spec(session.get_one(BuildRow, ids[version]), channel)
                runs = [run for _, group in due for run in group]
                result.batches.append(Batch(build, commit, (due[0][0], ranks.get(version, 0)), runs))
    if scope.backfills and not scope.versions:
        result.batches += _checks(session, {channel.name: channel for channel in scope.channels})
        result.batches += _studies(session, scope, moment)
    result.batches.sort(key=lambda b: (b.priority[0], b.build != warm, b.priority[1], -len(b.runs)))
    return result


def queue_rows(batches: Sequence[Batch]) -> Iterator[QueueRow]:
    """Describe a plan's batches as rows of the stored queue."""
    for position, batch in enumerate(batches):
        place = {
            "channel": batch.build.channel,
            "version": batch.build.version,
            "commit": batch.commit if batch.needs_git else "",
        }
        yield QueueRow(
            **place, position=position, urgency=batch.priority[0].name.lower(), runs=len(batch.runs)
        )


def is_pending(
    session: Session, channels: Sequence[ChannelSettings], bug: BugRow, version: str, builds: int = 0
) -> bool:
    """Say whether a run of the bug on this version is planned, or will be at the next plan.

    A suite's test is run only on the newest `builds`.
    """
    for channel in (each for each in channels if bug.in_catalog and each.device in bug.bug.meta.devices):
        listed = dict(
            session.execute(
                select(BuildRow.version, BuildRow.id).filter_by(channel=channel.name, listed=True)
            ).all()
        )
        if version in listed:
            place = {"bug_id": bug.id, "build_id": listed[version]}
            is_done = session.scalar(select(PointRow.mark).filter_by(**place).where(_is_done()))
            is_needed = session.scalar(select(NeedRow.bug_id).filter_by(**place, commit=""))
            if is_needed or (not is_done and version in wanted_builds(channel, list(listed))[-builds:]):
                return True
    return False


def build_spec(row: BuildRow, channel: ChannelSettings) -> BuildSpec:
    return BuildSpec(
        channel=channel.name, device=channel.device, version=row.version, index=row.index, wheels=row.wheels
    )


def wanted_builds(channel: ChannelSettings, listed: list[str], named: Sequence[str] = ()) -> list[str]:
    """Choose the builds to run, oldest first: by default, recent nightlies and each minor's last patch."""
    if named:
        return sorted(filter(None, {pick_version(text, listed) for text in named}), key=version_key)
    ordered = sorted(listed, key=version_key)
    if channel.backfill:
        return ordered[-channel.backfill :]
    minors = {
        version_key(version).release[:2]: version
        for version in ordered
        if not version_key(version).is_prerelease
    }
    nightlies = [version for version in ordered if version_key(version).is_prerelease][-DEFAULT_NIGHTLIES:]
    return sorted([*minors.values(), *nightlies], key=version_key)


def ends_then_middles(ordered: list[str]) -> Iterator[str]:
    """Yield the newest, the oldest, then the middle of each gap, the newer gap first."""
    yield from ordered[-1:] + ordered[:-1][:1]
    gaps = deque([(0, len(ordered) - 1)])
    while gaps:
        low, high = gaps.popleft()
        if high - low > 1:
            middle = (low + high) // 2
            yield ordered[middle]
            gaps += [(middle, high), (low, middle)]


def _unlisted(session: Session, channel: ChannelSettings, moment: datetime) -> list[str]:
    """List the projects for this device whose tests are still to be listed."""
    query = (
        select(ProjectRow)
        .filter_by(listed_at=None)
        .where(ProjectRow.retry_at.is_(None) | (ProjectRow.retry_at <= moment))
    )
    return [row.key for row in session.scalars(query) if channel.device in row.meta.get("devices", ["cpu"])]


def _checks(session: Session, channels: dict[str, ChannelSettings]) -> Iterator[Batch]:
    """Yield a batch for each side of each unfinished check."""
    for rank, (check, items) in enumerate(waiting_checks(session, channels)):
        build = build_spec(check.build, channels[check.build.channel])
        for side in (True, False):
            runs = [
                PlannedRun(item.bug, fresh)
                for item in items
                for patched, fresh in item.needs
                if patched == side
            ]
            if runs:
                commit = Overlay.of_patch(check.patch).commit if side and check.patch else ""
                yield Batch(build, commit, (Urgency.CHECK, rank), runs, check.id)


def _studies(session: Session, scope: Scope, moment: datetime) -> Iterator[Batch]:
    """Yield batches of failures to explain and of fixes to vary. One that met `infra` waits, unannounced."""
    channels, by_place = {channel.name: channel for channel in scope.channels}, defaultdict(list)
    for urgency, find in ((Urgency.EXPLANATION, unexplained), (Urgency.VARIATION, unvaried)):
        for bug_id, build in (
            sorted(find(session, channels, _PLANNABLE).items()) if urgency in scope.studies else ()
        ):
            by_place[urgency, build].append(bug_id)
    for (urgency, build), bug_ids in by_place.items():
        waits = _waits(session, build.id, "", scope.started_at)
        if runs := [PlannedRun(bug_id) for bug_id in bug_ids if waits.get(bug_id, moment) <= moment]:
            yield Batch(build_spec(build, channels[build.channel]), "", (urgency, 0), runs)


def _first_runs(
    session: Session, channel: ChannelSettings, wanted: dict[str, int], suites: Mapping[str, int]
) -> _Work:
    work: _Work = defaultdict(dict)
    bugs = select(BugRow.id).join(SummaryRow).where(_PLANNABLE, SummaryRow.devices.contains(channel.device))
    newest = next(reversed(wanted), None)
    for age, (version, build_id) in enumerate(reversed(wanted.items())):
        is_due = BugRow.suite.is_(None) | BugRow.suite.in_(
            [name for name, count in suites.items() if age < count]
        )
        done = select(PointRow.bug_id).where(PointRow.build_id == build_id, _is_done())
        urgency = Urgency.NEWEST if version == newest else Urgency.BACKFILL
        for bug_id in session.scalars(bugs.where(BugRow.id.not_in(done), is_due)):
            work[version, ""][bug_id] = urgency, [PlannedRun(bug_id, is_first=True)]
    return work


def _add_needs(
    session: Session, work: _Work, channel: ChannelSettings, wanted: list[str], bisects: bool
) -> None:
    untried = defaultdict(list)
    for (version, _), by_bug in work.items():
        # A build that has given `infra` may do so for weeks, and no confirmation must wait for that.
        stuck = select(PointRow.bug_id).join(BuildRow).where(PointRow.mark == "infra")
        stuck = stuck.where(BuildRow.channel == channel.name, BuildRow.version == version)
        for bug_id in by_bug.keys() - set(session.scalars(stuck)):
            untried[bug_id].append(version_key(version))
    # While the newest build looks blind, its other bugs are run before anything is confirmed on it.
    newest = wanted[-1] if wanted and work[wanted[-1], ""] else None
    tally = session.scalar(select(BuildRow.tally).filter_by(channel=channel.name, version=newest))
    doubted = newest if tally and is_dim(tally) else None
    query = (
        select(NeedRow, BuildRow.version, PointRow.mark)
        .join_from(NeedRow, BuildRow)
        .join_from(NeedRow, BugRow)
        .outerjoin(PointRow, and_(PointRow.bug_id == NeedRow.bug_id, PointRow.build_id == NeedRow.build_id))
        .where(_PLANNABLE, BuildRow.channel == channel.name, BuildRow.index != "")
    )
    for need, version, mark in session.execute(query):
        urgency, by_bug = Urgency(need.urgency), work[version, need.commit]
        if urgency != Urgency.CONFIRMATION and not bisects:
            continue
        if version == doubted:
            urgency = max(urgency, Urgency.BISECTION)
        if need.bug_id in by_bug:
            by_bug[need.bug_id] = min(urgency, by_bug[need.bug_id][0]), by_bug[need.bug_id][1]
        elif mark in (None, "infra") and not need.commit:
            is_probe = version not in (need.low, need.high)
            by_bug[need.bug_id] = urgency, [PlannedRun(need.bug_id, is_first=True, probe=is_probe)]
        else:
            # Across builds that are about to be run, the difference will move; only the status cannot wait.
            low, high = version_key(need.low), version_key(need.high)
            will_move = mark and any(low < each < high for each in untried[need.bug_id])
            if urgency != Urgency.CONFIRMATION or version in wanted[-1:] or not will_move:
                by_bug[need.bug_id] = urgency, [PlannedRun(need.bug_id, fresh) for fresh in need.fresh]


def _waits(session: Session, build_id: int, commit: str, started_at: datetime) -> dict[str, datetime]:
    """Say when the next attempt falls due, for each bug whose latest attempts here were `infra`."""
    facts = select(BuildRow.retry_from, BuildRow.blind_until).filter_by(id=build_id)
    retry_from, blind_until = session.execute(facts).one()
    is_blind, since = (
        blind_until == STILL_BLIND and not commit,
        max(started_at, retry_from or started_at),
    )
    table = CommitRunRow if commit else RunRow
    here = [table.build_id == build_id, table.harness_version == HARNESS_VERSION]
    here += [CommitRunRow.commit == commit] if commit else []
    query = select(table.bug_id, table.verdict, table.finished_at, table.trouble).join(BugRow)
    query = query.where(*here, table.revision == BugRow.revision)
    if not is_blind:
        troubled = select(table.bug_id).where(*here, table.verdict == "infra")
        query = query.where(table.bug_id.in_(troubled.correlate(None)))
    streaks: dict[str, list[datetime]] = defaultdict(list)
    troubles = {}
    for bug_id, verdict, finished_at, trouble in session.execute(query.order_by(table.finished_at)):
        streaks[bug_id] = [*streaks[bug_id], finished_at] if verdict == "infra" or is_blind else []
        troubles[bug_id] = "blind" if is_blind else trouble
    return {
        bug_id: times[-1] + _pause(times, troubles[bug_id])
        for bug_id, times in streaks.items()
        if times and times[-1] >= since
    }


def _pause(times: list[datetime], trouble: str | None) -> timedelta:
    """Choose how long to wait after a streak of `infra`. Quick retries cannot mend a named trouble."""
    if trouble is None:
        return QUICK_RETRIES[len(times) - 1] if len(times) <= len(QUICK_RETRIES) else SLOW_RETRY
    is_early = times[-1] - times[0] < _PACKAGE_PATIENCE if trouble == "package" else len(times) == 1
    return _TROUBLE_RETRY if is_early else SLOW_RETRY


def _is_done() -> ColumnElement[bool]:
    """Select the points that need no first run: those with a result from this harness."""
    return and_(PointRow.mark != "infra", PointRow.harness_version == HARNESS_VERSION)
