"""Finds builds that passed their proof, and on which the harness nevertheless sees little.

Such a build's runs count as `infra` until a later attempt shows most of its bugs compiling again.
"""

import logging
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from sqlalchemy import and_, func, or_, select
from sqlalchemy.orm import Session

from compilewatch_common.outcomes import is_fallback
from compilewatch_server.db.models import BugRow, BuildRow, RunRow, SummaryRow, now
from compilewatch_server.db.models.records import STILL_BLIND
from compilewatch_server.store.bugs import mark_for_assessment
from compilewatch_server.store.freshness import ChannelBuild, Series, load_series
from compilewatch_server.store.run_cache import IS_BLIND

log = logging.getLogger(__name__)

LEAST_BUGS = 10


class _Sighting(NamedTuple):
    harness_version: int
    compiled: bool


def review_builds(session: Session, changed: Collection[int]) -> bool:
    """Compare these builds with their neighbours, and return whether any became or stopped being blind."""
    has_changed = False
    for series in load_series(session).values():
        for build, neighbour in _suspects(session, series):
            if build.id in changed or neighbour.id in changed:
                has_changed |= _review(session, session.get_one(BuildRow, build.id), neighbour)
    return has_changed


def is_dim(tally: Mapping[str, int]) -> bool:
    """Say whether most of the bugs that have been judged on a build are skipped there, or fall back."""
    return 2 * _unseen(tally) > _judged(tally)


def _unseen(tally: Mapping[str, int]) -> int:
    return tally.get("skip", 0) + tally.get("fallback", 0)


def _judged(tally: Mapping[str, int]) -> int:
    return sum(tally.values()) - tally.get("infra", 0)


def _suspects(session: Session, series: Series) -> Iterator[tuple[ChannelBuild, ChannelBuild]]:
    """Yield each build where most bugs do not compile, with the last one before it on which most were run."""
    bugs = select(func.count()).join_from(BugRow, SummaryRow).where(BugRow.in_catalog)
    catalog_size = session.scalar(bugs.where(SummaryRow.runs_on.contains(series.row.device))) or 0
    previous = None
    for build in series.builds:
        if (is_dim(build.tally) and _unseen(build.tally) >= LEAST_BUGS) or build.trouble == "blind":
            # Old releases lack what many scripts use, so only a nightly is held against a later build.
            later = (b for b in series.measured if series.is_nightly and b is not build)
            whole = (b for b in later if 2 * _judged(b.tally) >= catalog_size)
            if neighbour := previous or next(whole, None):
                yield build, neighbour
        # A bisection runs only the bugs that changed, and those say nothing of the others.
        usual = min(catalog_size, _judged(previous.tally)) if previous else 0
        if build.is_measured and build.trouble != "blind" and 2 * _judged(build.tally) >= usual:
            previous = build


def _review(session: Session, build: BuildRow, neighbour: ChannelBuild) -> bool:
    here, there = _compiled(session, build.id), _compiled(session, neighbour.id)
    was_blind = build.blind_until == STILL_BLIND
    # A newer harness that skips more makes no build blind. It can show that a blind one compiles again.
    compared = [
        bug
        for bug, old in there.items()
        if old.compiled
        and (bug in here if was_blind else here.get(bug, old).harness_version == old.harness_version)
    ]
    # A bug that has yet to run here has not turned: the first results are no fair sample.
    turned = sum(bug in here and not here[bug].compiled for bug in compared)
    is_blind = turned >= LEAST_BUGS and 2 * turned > len(compared)
    if is_blind:
        build.trouble, build.troubled_at, build.blind_until = "blind", now(), STILL_BLIND
        total = sum(old.compiled for old in there.values())
        build.trouble_reason = (
            f"{turned} of the {total} bugs that compiled on {neighbour.version} "
            "are skipped here, or pass without compiling"
        )
    elif was_blind:
        build.trouble, build.trouble_reason, build.blind_until = None, None, now()
    if is_blind == was_blind:
        return False
    news = f"blind: {build.trouble_reason}" if is_blind else "compiles again"
    log.warning("%s %s  %s", build.channel, build.version, news)
    bugs_run = select(RunRow.bug_id).filter_by(build_id=build.id).distinct()
    mark_for_assessment(session, session.scalars(bugs_run).all())
    return True


def _compiled(session: Session, build_id: int) -> dict[str, _Sighting]:
    """Say for each bug whether its latest run here reached the compiler."""
    is_current = or_(BuildRow.blind_until.is_(None), BuildRow.blind_until == STILL_BLIND, ~IS_BLIND)
    query = (
        select(RunRow.bug_id, RunRow.harness_version, RunRow.verdict, RunRow.graphs)
        .join(BuildRow)
        .join(BugRow, and_(BugRow.id == RunRow.bug_id, BugRow.revision == RunRow.revision))
        .where(BuildRow.id == build_id, BugRow.is_tracked)
        .where(~RunRow.imported, RunRow.verdict != "infra", is_current)
    )
    return {
        bug_id: _Sighting(harness, verdict != "skip" and not is_fallback(verdict, graphs))
        for bug_id, harness, verdict, graphs in session.execute(query.order_by(RunRow.finished_at))
    }
