"""Assesses the bugs whose inputs have changed, and stores what follows for lists, plans and subscribers.

Reading and deciding happen outside the writers' turn. Whatever was stored meanwhile has raised the bug's
`input_version` again, so nothing is missed.
"""

import logging
from collections import Counter, defaultdict, deque
from typing import Any

from sqlalchemy import delete, insert, select, update
from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import Session

from compilewatch_common.jobs import storable
from compilewatch_common.settings import Settings
from compilewatch_common.vocabulary import HARNESS_VERSION, STATUS_ORDER
from compilewatch_server.analysis.bug_analysis import BugAnalysis, Build, Channel, Need, interpret
from compilewatch_server.analysis.versions import version_key
from compilewatch_server.db.engine import Database
from compilewatch_server.db.models import (
    BugRow,
    BuildRow,
    ChannelRow,
    NeedRow,
    OutlineRow,
    PointRow,
    RunCacheRow,
    StandingRow,
    SummaryRow,
)
from compilewatch_server.results import requested
from compilewatch_server.results.blindness import review_builds
from compilewatch_server.results.causes import regroup
from compilewatch_server.results.changes import store_changes
from compilewatch_server.store.ingest import mark_for_assessment
from compilewatch_server.store.outlines import outline_row
from compilewatch_server.store.run_cache import cache_runs, store_cache

log = logging.getLogger(__name__)

_BUGS_AT_ONCE = 8
_MAX_CAUSE = 500

Tallies = dict[int, Counter[str]]


def assess_pending(database: Database, settings: Settings) -> bool:
    """Assess every bug that is marked for it, and return whether there was any."""
    with database.read() as session:
        pending = select(BugRow.id, BugRow.input_version).where(
            BugRow.input_version != BugRow.assessed_version
        )
        versions = dict(session.execute(pending.order_by("id")).all())
    waiting, is_outdated = list(versions), False
    chunks = deque(waiting[start : start + _BUGS_AT_ONCE] for start in range(0, len(waiting), _BUGS_AT_ONCE))
    while chunks:
        chunk = chunks.popleft()
        try:
            is_outdated |= _assess(database, settings, chunk)
        except OperationalError:
            raise  # The database is away or full, which is no bug's fault.
        except Exception as error:
            if len(chunk) > 1:
                chunks.extendleft([bug_id] for bug_id in reversed(chunk))
            else:
                log.exception("%s could not be assessed", chunk[0])
                _set_aside(database, chunk[0], versions[chunk[0]], error)
    if is_outdated:
        assess_pending(database, settings)
    return bool(waiting)


def retry_failed(database: Database) -> None:
    """Mark the bugs whose assessment failed, in case the cause has passed."""
    with database.write() as session:
        mark_for_assessment(
            session, session.scalars(select(BugRow.id).where(BugRow.problem.is_not(None))).all()
        )


def _assess(database: Database, settings: Settings, bug_ids: list[str]) -> bool:
    """Assess some bugs, and return whether a build became or stopped being blind, which marks more."""
    with database.read() as session:
        channels = _channels(session)
        rows = session.scalars(select(BugRow).where(BugRow.id.in_(bug_ids)))
        analyses = [_read(session, row, channels, settings) for row in rows.all()]
    with database.write() as session:
        tallies: Tallies = defaultdict(Counter)
        causes: set[str | None] = set()
        for cache, outline, analysis in analyses:
            if _claim(session, analysis.bug.id, cache.input_version):
                store_cache(session, cache)
                session.merge(outline)
                _store_points(session, analysis, channels, tallies)
                _store_standings(session, analysis)
                session.merge(_summary(analysis, channels))
                _store_needs(session, analysis, channels)
                causes |= store_changes(session, analysis)
                requested.store_answers(session, analysis)
        regroup(session, causes)
        _add_tallies(session, tallies)
        return bool(tallies) and review_builds(session, tallies)


def _claim(session: Session, bug_id: str, input_version: int, problem: str | None = None) -> bool:
    """Record a bug as assessed, unless another thread or process has stored a later analysis first."""
    claim = update(BugRow).where(BugRow.id == bug_id, BugRow.assessed_version < input_version)
    return bool(
        session.scalar(claim.values(assessed_version=input_version, problem=problem).returning(BugRow.id))
    )


def _set_aside(database: Database, bug_id: str, input_version: int, error: Exception) -> None:
    cause = storable(f"{type(error).__name__}: {error}".partition("\n")[0][:_MAX_CAUSE])
    with database.write() as session:
        if _claim(session, bug_id, input_version, cause):
            session.execute(delete(NeedRow).filter_by(bug_id=bug_id))


def _channels(session: Session) -> dict[str, Channel]:
    channels = {row.name: Channel(row.device, {}) for row in session.scalars(select(ChannelRow))}
    names = "id channel version index listed commit published_at first_seen_at".split()
    rows = session.connection().execute(select(*(getattr(BuildRow, name) for name in names))).all()
    for key, channel, version, index, listed, commit, published, seen in sorted(
        rows, key=lambda row: version_key(row[2])
    ):
        channels[channel].builds[version] = Build(key, bool(index), listed, commit, published or seen)
    return channels


def _read(
    session: Session, row: BugRow, channels: dict[str, Channel], settings: Settings
) -> tuple[RunCacheRow, OutlineRow, BugAnalysis]:
    cache, found = cache_runs(session, row)
    analysis = BugAnalysis(row.bug, row.in_catalog, found, requested.standing_requests(session, row))
    return (
        cache,
        outline_row(row, found, channels),
        interpret(analysis, channels, settings.bisection.automatic),
    )


def _store_points(
    session: Session, analysis: BugAnalysis, channels: dict[str, Channel], tallies: Tallies
) -> None:
    """Write the points that differ, which after a night's runs is one or two."""
    mine, names = (
        PointRow.bug_id == analysis.bug.id,
        ("build_id", "mark", "confirmed", "run_id", "harness_version"),
    )
    connection = session.connection()
    columns = [getattr(PointRow, name) for name in names]
    old = set(map(tuple, connection.execute(select(*columns).where(mine)).all()))
    new: set[tuple[Any, ...]] = {
        (
            channels[name].builds[point.build].id,
            point.mark,
            point.is_confirmed,
            point.shown.id,
            point.harness_version,
        )
        for name, history in analysis.histories.items()
        for point in history.points
    }
    if gone := old - new:
        connection.execute(delete(PointRow).where(mine, PointRow.build_id.in_([row[0] for row in gone])))
    if added := new - old:
        values = [dict(zip(names, row, strict=True), bug_id=analysis.bug.id) for row in added]
        connection.execute(insert(PointRow), values)
    for rows, sign in ((gone, -1), (added, 1)):
        for build_id, mark, *_ in rows:
            tallies[build_id][mark] += sign


def _add_tallies(session: Session, tallies: Tallies) -> None:
    rows = session.execute(select(BuildRow.id, BuildRow.tally).where(BuildRow.id.in_(tallies))).all()
    for build_id, tally in rows:
        tallies[build_id].update(tally)
    if rows:
        session.execute(update(BuildRow), [{"id": key, "tally": dict(+tallies[key])} for key in tallies])


def _store_standings(session: Session, analysis: BugAnalysis) -> None:
    session.execute(delete(StandingRow).filter_by(bug_id=analysis.bug.id))
    for name, history in analysis.histories.items():
        latest = next((point for point in reversed(history.points) if point.verdict != "infra"), None)
        session.add(
            StandingRow(
                **history.standing._asdict(),
                bug_id=analysis.bug.id,
                channel=name,
                harness_version=HARNESS_VERSION,
                latest=latest.build if latest else None,
                latest_mark=latest.mark if latest else None,
            )
        )


def _summary(analysis: BugAnalysis, channels: dict[str, Channel]) -> SummaryRow:
    bug, meta, found = analysis.bug, analysis.bug.meta, analysis.histories
    failing = [point for history in found.values() for point in history.points if point.failures]
    own = max((p for p in failing if p.is_reference), key=lambda p: version_key(p.build), default=None)
    signature = own.shown.signature if own else None
    dates = [
        channels[n].builds[s.after.build].date for n, h in found.items() for s in h.steps if s.is_confirmed
    ]
    statuses = [history.standing.status for history in found.values()] or [STATUS_ORDER[-1]]
    return SummaryRow(
        bug_id=bug.id,
        text=" ".join(filter(None, (bug.id, bug.title, meta.upstream, signature))).casefold(),
        labels="".join(f"\n{label}\n" for label in meta.labels),
        devices=" ".join(meta.devices),
        upstream=meta.upstream,
        upstream_state=meta.upstream_state,
        kind=own.shown.kind if own else meta.reported_kind,
        signature=signature,
        rank=min(map(STATUS_ORDER.index, statuses)),
        changed_at=max(dates, default=None),
        failures=sorted({(p.shown.kind, p.shown.signature or "", p.is_reference) for p in failing}),
    )


def _store_needs(session: Session, analysis: BugAnalysis, channels: dict[str, Channel]) -> None:
    session.execute(delete(NeedRow).filter_by(bug_id=analysis.bug.id, commit=""))
    chosen: dict[int, Need] = {}
    for need in sorted(analysis.needs, key=lambda need: (need.urgency, -len(need.fresh))):
        chosen.setdefault(channels[need.channel].builds[need.build].id, need)
    for key, need in chosen.items():
        wanted = {"urgency": int(need.urgency), "fresh": need.fresh, "low": need.low, "high": need.high}
        session.add(NeedRow(bug_id=analysis.bug.id, build_id=key, **wanted))
