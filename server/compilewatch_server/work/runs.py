"""The source of the runs that make up each bug's history: first runs, confirmations and probes."""

import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cache
from typing import NamedTuple

from sqlalchemy import ColumnElement, and_, or_, select
from sqlalchemy.orm import Session

from compilewatch_common.catalog import is_bundled
from compilewatch_common.outcomes import Outcome
from compilewatch_common.settings import ChannelSettings
from compilewatch_common.signatures import Failure
from compilewatch_common.targets import BuildSpec
from compilewatch_common.tasks import Judge, Task
from compilewatch_common.versions import version_key
from compilewatch_common.vocabulary import HARNESS_VERSION
from compilewatch_server.analysis.bug_analysis import Urgency
from compilewatch_server.db.models import (
    BugRow,
    BuildRow,
    NeedRow,
    PointRow,
    SummaryRow,
)
from compilewatch_server.results.blindness import is_dim
from compilewatch_server.store import ingest
from compilewatch_server.store.ingest import NewRun
from compilewatch_server.store.known_builds import get_build
from compilewatch_server.work.builds import ends_then_middles, wanted_builds, wanted_ids
from compilewatch_server.work.retries import run_waits
from compilewatch_server.work.source import PLANNABLE, Batch, Done, Plan, Scope, Source

# These fetch something, wait out a limit, repeat for timings or build a whole library.
_SLOW = or_(
    *(
        BugRow.meta[key].as_string().is_not(None)
        for key in ("models", "dependencies", "timeout", "max_compile_ratio", "max_slowdown")
    ),
    BugRow.meta["reported_kind"].as_string() == "timeout",
    *(BugRow.script.contains(word, autoescape=True) for word in ("aoti_", "aot_compile", "cpp_wrapper")),
)


class RunOrder(NamedTuple):
    """One attempt at one bug."""

    bug_id: str
    fresh: bool = False
    is_first: bool = False
    """The first attempt on a build also finds the layer, and may reuse kernels."""
    probe: bool = False
    """Only a bisection wants this build. A failure met here is never taken for the bug's own."""

    @property
    def subject(self) -> str:
        return self.bug_id


ByBug = dict[str, tuple[Urgency, list[RunOrder]]]
_Work = dict[str, ByBug]
"""By version."""


class BuildRuns(Source[RunOrder]):
    name, order_type, result_type = "runs", RunOrder, Outcome

    def wanted(self, session: Session, scope: Scope, moment: datetime) -> Plan:
        due = DueRuns(self, session, scope, moment)
        suites = {suite.name: suite.backfill for suite in self.settings.suite}
        for channel in scope.channels:
            wanted = wanted_ids(session, channel, scope.versions) if scope.backfills else {}
            ranks = {version: rank for rank, version in enumerate(ends_then_middles(list(wanted)))}
            work = _first_runs(session, channel, wanted, suites)
            _add_needs(session, work, channel, list(wanted), bisects=not scope.versions)
            for version, by_bug in work.items():
                due.add(channel.name, version, by_bug, ranks.get(version, 0))
        return due.plan

    def tasks(self, session: Session, build: BuildSpec, orders: Sequence[RunOrder]) -> list[Task]:
        query = select(BugRow, SummaryRow.failures).join(SummaryRow)
        rows = session.execute(query.where(BugRow.id.in_({order.bug_id for order in orders})))
        known = {row.id: (row.bug, [Failure(kind, text) for kind, text, _ in seen]) for row, seen in rows}
        every = self.settings.kernels.timed_every
        return [
            Judge(
                bug=known[bug_id][0],
                fresh=fresh,
                timed=not fresh,
                reuses_kernels=is_first and not _compiles_whole(bug_id, build.version, every),
                finds_layer=is_first,
                known_failures=known[bug_id][1],
                needs_sandbox=not is_bundled(known[bug_id][0]),
            )
            for bug_id, fresh, is_first, _ in orders
        ]

    def store(self, session: Session, done: Sequence[Done[RunOrder]]) -> None:
        runs = [
            NewRun(
                **dict(each.result),
                id=each.id,
                bug=each.order.bug_id,
                revision=each.revision,
                channel=each.build.channel,
                build=each.build.version,
                commit=each.commit or None,
                probe=each.order.probe,
                finished_at=each.finished_at,
                harness_version=HARNESS_VERSION,
            )
            for each in done
        ]
        ingest.store_runs(session, runs)

    def pause(self, session: Session, done: Done[RunOrder], tries: int) -> None:
        """Leave the ledger out of it. An `infra` run is stored, and `run_waits` counts from that."""


class DueRuns:
    """Makes a plan of the runs that are wanted, putting off those that wait out an `infra`."""

    def __init__(self, source: BuildRuns, session: Session, scope: Scope, moment: datetime) -> None:
        self.plan = Plan()
        self._source, self._session, self._scope, self._moment = source, session, scope, moment
        self._slow = cache(lambda: set(session.scalars(select(BugRow.id).where(_SLOW))))

    def add(self, channel: str, version: str, by_bug: ByBug, rank: int = 0, commit: str = "") -> None:
        """Add one target's runs, as a batch for each urgency. Slow bugs go last."""
        if not by_bug:
            return
        row = get_build(self._session, channel, version)
        waits = run_waits(self._session, row.id, commit, self._scope.started_at)
        due: dict[Urgency, list[RunOrder]] = defaultdict(list)
        for bug_id in sorted(by_bug, key=lambda bug_id: (bug_id in self._slow(), bug_id)):
            if waits.get(bug_id, self._moment) > self._moment:
                self.plan.retries.append(waits[bug_id])
            else:
                due[by_bug[bug_id][0]] += by_bug[bug_id][1]
        build = self._scope.spec(row)
        self.plan.batches += [Batch(self._source, build, *each, rank, commit) for each in due.items()]


def is_pending(
    session: Session, channels: Sequence[ChannelSettings], bug: BugRow, version: str, builds: int = 0
) -> bool:
    """Say whether a run of the bug on this version is planned, or will be at the next plan.

    A suite's test is run only on the newest `builds`.
    """
    for channel in (each for each in channels if bug.is_tracked and each.device in bug.bug.meta.runs_on):
        offered = select(BuildRow.version, BuildRow.id).filter_by(channel=channel.name, listed=True)
        listed = dict(session.execute(offered).all())
        if version in listed:
            place = {"bug_id": bug.id, "build_id": listed[version]}
            is_done = session.scalar(select(PointRow.mark).filter_by(**place).where(_is_done()))
            is_needed = session.scalar(select(NeedRow.bug_id).filter_by(**place, commit=""))
            if is_needed or (not is_done and version in wanted_builds(channel, list(listed))[-builds:]):
                return True
    return False


def _first_runs(
    session: Session, channel: ChannelSettings, wanted: dict[str, int], suites: Mapping[str, int]
) -> _Work:
    work: _Work = defaultdict(dict)
    bugs = select(BugRow.id).join(SummaryRow).where(PLANNABLE, SummaryRow.runs_on.contains(channel.device))
    newest = next(reversed(wanted), None)
    for age, (version, build_id) in enumerate(reversed(wanted.items())):
        is_due = BugRow.in_catalog | BugRow.suite.in_([name for name, count in suites.items() if age < count])
        done = select(PointRow.bug_id).where(PointRow.build_id == build_id, _is_done())
        urgency = Urgency.NEWEST if version == newest else Urgency.BACKFILL
        for bug_id in session.scalars(bugs.where(BugRow.id.not_in(done), is_due)):
            work[version][bug_id] = urgency, [RunOrder(bug_id, is_first=True)]
    return work


def _is_done() -> ColumnElement[bool]:
    """Select the points that need no first run: those with a result from this harness."""
    return and_(PointRow.mark != "infra", PointRow.harness_version == HARNESS_VERSION)


def _add_needs(
    session: Session, work: _Work, channel: ChannelSettings, wanted: list[str], bisects: bool
) -> None:
    """Add the runs that confirmations and bisections wait for, or make them more urgent."""
    untried = defaultdict(list)
    for version, by_bug in work.items():
        # A build that has given `infra` may do so for weeks, and no confirmation must wait for that.
        stuck = select(PointRow.bug_id).join(BuildRow).where(PointRow.mark == "infra")
        stuck = stuck.where(BuildRow.channel == channel.name, BuildRow.version == version)
        for bug_id in by_bug.keys() - set(session.scalars(stuck)):
            untried[bug_id].append(version_key(version))
    # While the newest build looks blind, its other bugs are run before anything is confirmed on it.
    newest = wanted[-1] if wanted and work[wanted[-1]] else None
    tally = session.scalar(select(BuildRow.tally).filter_by(channel=channel.name, version=newest))
    doubted = newest if tally and is_dim(tally) else None
    query = (
        select(NeedRow, BuildRow.version, PointRow.mark)
        .join_from(NeedRow, BuildRow)
        .join_from(NeedRow, BugRow)
        .outerjoin(PointRow, and_(PointRow.bug_id == NeedRow.bug_id, PointRow.build_id == NeedRow.build_id))
        .where(PLANNABLE, BuildRow.channel == channel.name, BuildRow.index != "", NeedRow.commit == "")
    )
    for need, version, mark in session.execute(query):
        urgency, by_bug = Urgency(need.urgency), work[version]
        if urgency != Urgency.CONFIRMATION and not bisects:
            continue
        if version == doubted:
            urgency = max(urgency, Urgency.BISECTION)
        if need.bug_id in by_bug:
            by_bug[need.bug_id] = min(urgency, by_bug[need.bug_id][0]), by_bug[need.bug_id][1]
        elif mark in (None, "infra"):
            is_probe = version not in (need.low, need.high)
            by_bug[need.bug_id] = urgency, [RunOrder(need.bug_id, is_first=True, probe=is_probe)]
        else:
            # Across builds that are about to be run, the difference will move; only the status cannot wait.
            low, high = version_key(need.low), version_key(need.high)
            will_move = mark and any(low < each < high for each in untried[need.bug_id])
            if urgency != Urgency.CONFIRMATION or version in wanted[-1:] or not will_move:
                by_bug[need.bug_id] = urgency, [RunOrder(need.bug_id, fresh) for fresh in need.fresh]


def _compiles_whole(bug_id: str, version: str, every: int | None) -> bool:
    """Say whether a bug's compile time is taken on a build. Bugs take turns, so that nights cost alike."""
    day = version_key(version).dev
    return every is not None and (day is None or (zlib.crc32(bug_id.encode()) + day) % every == 0)
