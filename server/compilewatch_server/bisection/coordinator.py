"""Narrows changes from two builds to the commits between them, and to the one that did it.

Every step follows from the stored commit runs. What is kept in memory only saves working it out again.
"""

import logging
import threading
from typing import NamedTuple

from sqlalchemy import select, update
from sqlalchemy.orm import Session, aliased

from compilewatch_common.jobs import BuildSpec, Overlay
from compilewatch_common.settings import Settings
from compilewatch_server.analysis.bug_analysis import Urgency
from compilewatch_server.bisection.cases import Case, read_case
from compilewatch_server.bisection.commit_search import CommitSearch, Report, source_commit, unnarrowed
from compilewatch_server.bisection.spans import Unavailable
from compilewatch_server.bisection.upstream import Upstream
from compilewatch_server.db.engine import Database
from compilewatch_server.db.models import BisectionRow, BugRow, BuildRow, ChangeRow, NeedRow
from compilewatch_server.results.changes import OPEN, record_finding

log = logging.getLogger(__name__)


class _Open(NamedTuple):
    """A bisection at the stage `commits`. While these stay the same, so does its report."""

    id: int
    bug_id: str
    before: str
    after: str
    is_followed: bool
    input_version: int


class Coordinator:
    """Moves every open commit search forward, and makes the overlays that their runs need."""

    def __init__(self, database: Database, settings: Settings, stopping: threading.Event) -> None:
        self._database, self._settings, self._stopping = database, settings, stopping
        self._upstream = Upstream(settings, stopping)
        self._reports: dict[_Open, Report] | None = None
        """Those still open, as last stored."""
        self._is_stale = False
        """Set by `overlay`, perhaps in another thread."""

    def advance(self) -> bool:
        """Move on every bisection at the stage `commits`, and return whether anything new was stored."""
        if self._is_stale:
            self._is_stale, self._reports = False, None
        known = self._reports or {}
        with self._database.read() as session:
            opened = _opened(session)
            if self._reports is not None and known.keys() == set(opened):
                return False
            cases = {each: read_case(session, each.id) for each in opened if each not in known}
        automatic = self._settings.bisection.automatic
        new = {
            each: _report(case, self._upstream, automatic or each.is_followed) for each, case in cases.items()
        }
        if self._stopping.is_set():
            return False  # A wait was cut short, which is no reason to give up.
        with self._database.write() as session:
            # A run that came meanwhile may have answered what a report asks for, but cannot make it false.
            standing = {each._replace(input_version=0) for each in _opened(session)}
            reports = {
                each: (known | new)[each] for each in opened if each._replace(input_version=0) in standing
            }
            stored = [_store_report(session, each, reports[each]) for each in new if each in reports]
            stored.append(_store_needs(session, reports))
        self._reports = {each: report for each, report in reports.items() if report.wanted}
        return any(stored)

    def overlay(self, build: BuildSpec, commit: str) -> Overlay:
        """Make the overlay for a run that `advance` asked for. If that fails, its search is ended."""
        channel = BuildRow.channel == build.channel
        builds = select(BuildRow.version, BuildRow.commit, BuildRow.main_commit).where(channel)
        needs = select(NeedRow.low, NeedRow.high).filter_by(commit=commit).order_by(NeedRow.bug_id)
        with self._database.read() as session:
            ends = session.execute(needs.join(BuildRow).where(channel, BuildRow.version == build.version))
            sources = [
                source_commit(*session.execute(builds.filter_by(version=end)).one())
                for end in ends.first() or ()
            ]
        try:
            match sources:
                case [str(old), str(new)]:
                    return self._upstream.overlay(old, new, commit)
            raise Unavailable(f"No bisection needs commit {commit[:12]}.")
        except Unavailable:
            self._is_stale = True
            raise


def _opened(session: Session) -> list[_Open]:
    follower = aliased(BisectionRow)
    followers = select(follower.id).where(
        follower.change_id == ChangeRow.id, follower.requested, follower.stage.in_(OPEN)
    )
    ends = ChangeRow.before, ChangeRow.after
    query = (
        select(BisectionRow.id, BugRow.id, *ends, followers.exists(), BugRow.input_version)
        .join_from(BisectionRow, ChangeRow)
        .join_from(ChangeRow, BugRow)
        .where(BisectionRow.stage == "commits", ~BisectionRow.requested)
    )
    return [_Open(*row) for row in session.execute(query.order_by(BisectionRow.id))]


def _report(case: Case, upstream: Upstream, may_run: bool) -> Report:
    try:
        return CommitSearch(case, upstream).report(may_run)
    except Exception:
        # All planning waits for `advance`, so one change must not be able to stop it.
        log.exception(
            "The search for the commit between %s and %s failed", case.before.version, case.after.version
        )
        return Report(unnarrowed(case, "The search for the commit failed; the server's log says why."))


def _store_report(session: Session, opened: _Open, report: Report) -> bool:
    for build_id, sha in report.main_commits.items():
        session.execute(update(BuildRow).filter_by(id=build_id).values(main_commit=sha))
    row = session.get_one(BisectionRow, opened.id)
    # Assessments keep this one field up to date meanwhile.
    releases = row.finding.get("releases")
    finding = report.finding.model_copy(update={"releases": releases and tuple(releases)})
    if report.wanted and finding.model_dump(mode="json") == row.finding:
        return False
    if report.wanted and finding.commit_count != row.finding.get("commit_count"):
        log.info("%s: commits left to search: %s", opened.bug_id, finding.commit_count)
    record_finding(session, row, finding, "commits" if report.wanted else "done")
    return True


def _store_needs(session: Session, reports: dict[_Open, Report]) -> bool:
    wanted: dict[tuple[str, int, str], tuple[list[bool], str, str]] = {}
    for each, report in reports.items():
        for (build_id, commit), fresh in report.wanted.items():
            wanted.setdefault((each.bug_id, build_id, commit), (fresh, each.before, each.after))
    has_changed = False
    for row in session.scalars(select(NeedRow).where(NeedRow.commit != "")).all():
        key = row.bug_id, row.build_id, row.commit
        if wanted.get(key) == (row.fresh, row.low, row.high):
            del wanted[key]
        else:
            session.delete(row)
            has_changed = True
    session.flush()
    for (bug_id, build_id, commit), (fresh, low, high) in wanted.items():
        place = {"bug_id": bug_id, "build_id": build_id, "commit": commit}
        session.add(NeedRow(**place, urgency=int(Urgency.BISECTION), fresh=fresh, low=low, high=high))
    return has_changed or bool(wanted)
