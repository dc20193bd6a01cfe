"""Assesses the bugs whose inputs have changed, and stores what follows for lists, plans and subscribers.

Reading and deciding happen outside the writers' turn. Whatever was stored meanwhile has raised the bug's
`input_version` again, so nothing is missed.
"""

import logging
from collections import Counter, defaultdict, deque

from sqlalchemy import delete, select, update
from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import Session

from compilewatch_common.messages import storable
from compilewatch_common.settings import Settings
from compilewatch_common.versions import version_key
from compilewatch_common.vocabulary import NEVER_FAILED
from compilewatch_server.analysis.bug_analysis import BugAnalysis, Build, Channel, interpret
from compilewatch_server.analysis.devices import ByDevice
from compilewatch_server.db.engine import Database
from compilewatch_server.db.models import (
    BugRow,
    BuildRow,
    ChannelRow,
    NeedRow,
    OutlineRow,
    RunCacheRow,
    SummaryRow,
)
from compilewatch_server.results import requested
from compilewatch_server.results.blindness import review_builds
from compilewatch_server.results.causes import regroup
from compilewatch_server.results.changes import store_changes
from compilewatch_server.results.derived_rows import (
    Tallies,
    add_tallies,
    store_needs,
    store_points,
    store_standings,
    summary,
)
from compilewatch_server.store import edits
from compilewatch_server.store.bugs import mark_for_assessment
from compilewatch_server.store.outlines import outline_row
from compilewatch_server.store.run_cache import cache_runs, store_cache

log = logging.getLogger(__name__)

_BUGS_AT_ONCE = 8
_MAX_CAUSE = 500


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
        claimed = [each for each in analyses if _claim(session, each[2].bug.id, each[0].input_version)]
        for table in (OutlineRow, SummaryRow):
            session.execute(delete(table).where(table.bug_id.in_([cache.bug_id for cache, *_ in claimed])))
        with session.no_autoflush:  # None of these reads another's rows, so each table gets one INSERT.
            for cache, outline, analysis, devices in claimed:
                store_cache(session, cache)
                session.add_all([outline, summary(session, analysis, channels, devices)])
                store_points(session, analysis, channels, tallies)
                store_standings(session, analysis, channels, devices)
                store_needs(session, analysis, channels)
        for _, _, analysis, _ in claimed:
            causes |= store_changes(session, analysis)
            requested.store_answers(session, analysis)
        regroup(session, causes)
        add_tallies(session, tallies)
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
) -> tuple[RunCacheRow, OutlineRow, BugAnalysis, ByDevice]:
    cache, found = cache_runs(session, row)
    is_unseen = any(history.standing.status in NEVER_FAILED for history in found.values())
    left_failing = edits.left_failing(session, row.id, row.revision) if is_unseen else {}
    asked = requested.standing_requests(session, row)
    analysis = BugAnalysis(row.bug, row.is_tracked, found, asked, left_failing)
    devices = analysis.by_device(channels)
    outline = outline_row(row, found, channels, devices)
    return cache, outline, interpret(analysis, channels, settings.bisection.automatic), devices
