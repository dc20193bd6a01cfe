"""Narrows changes from two builds to the commits between them, and to the one that did it.

Every step follows from the stored commit runs. What is kept in memory only saves working it out again.
"""

import logging
import threading
from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import ColumnElement, select, update
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session, aliased

from compilewatch_common.settings import Settings
from compilewatch_common.targets import BuildSpec, CommitOverlay
from compilewatch_server.analysis.bug_analysis import Urgency
from compilewatch_server.analysis.findings import Finding
from compilewatch_server.bisection.cases import Case, read_case
from compilewatch_server.bisection.commit_search import CommitSearch, Report, source_commit, unnarrowed
from compilewatch_server.bisection.spans import Unavailable
from compilewatch_server.bisection.upstream import Upstream
from compilewatch_server.db.engine import Database
from compilewatch_server.db.models import BisectionRow, BugRow, BuildRow, ChangeRow, NeedRow, now
from compilewatch_server.results.changes import KEPT_BY_ASSESSMENTS, OPEN, record_finding, reopen

log = logging.getLogger(__name__)

_FAILED = "The search for the commit failed; the server's log says why."
_AFTER_AN_ERROR = timedelta(hours=6)
_LEAST_PAUSE = timedelta(seconds=10)
"""So that searches which keep failing leave the loop idle in between, and a sweep can end."""


class _Search(NamedTuple):
    """The search of one bisection. While these stay the same, so does its report."""

    id: int
    bug_id: str
    before: str
    after: str
    may_run: bool
    input_version: int
    retry_at: datetime | None


class Coordinator:
    """Moves every open commit search forward, and makes the overlays that their runs need."""

    def __init__(self, database: Database, settings: Settings, stopping: threading.Event) -> None:
        self._database, self._settings, self._stopping = database, settings, stopping
        self._upstream = Upstream(settings, stopping)
        self._opened: dict[int, _Search] | None = None
        self._reports: dict[_Search, Report] = {}
        """Those still open, as last stored."""
        self._is_stale = False
        """Set by `overlay`, perhaps in another thread."""
        self._has_started = False

    def advance(self) -> bool:
        """Move on every search that is open or due to resume, and return whether anything new was stored."""
        if self._is_stale:
            self._is_stale, self._opened, self._reports = False, None, {}
        # Whoever restarted us may have mended what stopped a search.
        due = now() if self._has_started else now() + _AFTER_AN_ERROR
        automatic = self._settings.bisection.automatic
        with self._database.read() as session:
            opened = _opened(session, due, automatic)
            if opened == self._opened:
                self._has_started = True
                return False
            cases = {each: _case(session, each) for each in set(opened.values()) - self._reports.keys()}
        if any(each.retry_at for each in cases):  # It is due, or someone has asked again.
            self._upstream.forget_failures()
        reports = self._reports | {
            each: self._report(each, cases[each]) for each in sorted(cases, key=lambda each: each.id)
        }
        if self._stopping.is_set():
            return False  # A wait was cut short, which is no reason to give up.
        with self._database.write() as session:
            # A run that came meanwhile may have answered what a report asks for, but cannot make it false.
            standing = _opened(session, due, automatic)
            opened = {
                key: each
                for key, each in opened.items()
                if key in standing and standing[key]._replace(input_version=each.input_version) == each
            }
            stored = [_store_report(session, key, each, reports[each]) for key, each in opened.items()]
            reports = {each: reports[each] for each in opened.values() if reports[each].wanted}
            stored.append(_store_needs(session, reports))
        self._opened = {key: each for key, each in opened.items() if each in reports}
        self._reports, self._has_started = reports, True
        return any(stored)

    def _report(self, search: _Search, case: Case | None) -> Report:
        if case is None:
            finding = Finding(before=search.before, after=search.after).ended_at_builds(note=_FAILED)
            return Report(finding, retry_at=now() + _AFTER_AN_ERROR)
        try:
            return CommitSearch(case, self._upstream).report(search.may_run)
        except Exception:
            log.exception("The search for the commit between %s and %s failed", search.before, search.after)
            return Report(unnarrowed(case, _FAILED), retry_at=now() + _AFTER_AN_ERROR)

    def overlay(self, build: BuildSpec, commit: str) -> CommitOverlay:
        """Make the overlay for a run that `advance` asked for. If that fails, its search is put off."""
        channel = BuildRow.channel == build.channel
        builds = select(BuildRow.version, BuildRow.commit, BuildRow.main_commit).where(channel)
        needs = select(NeedRow.low, NeedRow.high).filter_by(commit=commit).order_by(NeedRow.bug_id)
        with self._database.read() as session:
            ends = session.execute(needs.join(BuildRow).where(channel, BuildRow.version == build.version))
            rows = (session.execute(builds.filter_by(version=end)).one() for end in ends.first() or ())
            sources = [source_commit(*row) for row in rows]
        try:
            match sources:
                case [str(old), str(new)]:
                    return self._upstream.overlay(old, new, commit)
            raise Unavailable(f"No bisection needs commit {commit[:12]}.")
        except Unavailable:
            self._is_stale = True
            raise


def _opened(session: Session, due: datetime, automatic: bool) -> dict[int, _Search]:
    """Map each bisection that is to be moved on to its search. Changes with one cause share the first's."""
    follower = aliased(BisectionRow)
    is_waiting = follower.stage.in_(OPEN) | follower.retry_at.is_not(None)
    is_followed = (
        select(follower.id).where(follower.change_id == ChangeRow.id, follower.requested, is_waiting).exists()
    )
    of_the_change = BisectionRow.id, BugRow.id, ChangeRow.before, ChangeRow.after
    own = *of_the_change, is_followed, BugRow.input_version, BisectionRow.retry_at
    query = (
        select(ChangeRow.cause_id, *own)
        .select_from(BisectionRow)
        .join(ChangeRow)
        .join(BugRow, BugRow.id == ChangeRow.bug_id)
        .where(~BisectionRow.requested, BugRow.problem.is_(None))
        .order_by(BisectionRow.id)
    )

    def searches(condition: ColumnElement[bool]) -> list[tuple[int | None, _Search]]:
        return [(row[0], _Search(*row[1:])) for row in session.execute(query.where(condition))]

    opened = searches((BisectionRow.stage == "commits") | (BisectionRow.retry_at <= due))
    causes = {cause for cause, _ in opened if cause}
    sharing = searches(ChangeRow.cause_id.in_(causes)) if causes else []
    firsts = {(cause, each.before, each.after): each for cause, each in reversed(sharing)}
    # A bug that someone asked about is searched with its own runs.
    return {
        each.id: each
        if each.may_run
        else firsts.get((cause, each.before, each.after), each)._replace(may_run=automatic)
        for cause, each in opened
    }


def _case(session: Session, search: _Search) -> Case | None:
    try:
        return read_case(session, search.id)
    except DBAPIError:
        raise
    except Exception:
        # One change must not be able to stop the others.
        log.exception("The runs of %s could not be read for its search", search.bug_id)
        return None


def _store_report(session: Session, bisection_id: int, search: _Search, report: Report) -> bool:
    for build_id, sha in report.main_commits.items():
        session.execute(update(BuildRow).filter_by(id=build_id).values(main_commit=sha))
    row = session.get_one(BisectionRow, bisection_id)
    kept = {name: row.finding[name] for name in KEPT_BY_ASSESSMENTS if name in row.finding}
    shared = {"searched_with": None if search.id == row.id else search.bug_id}
    finding = Finding.model_validate(report.finding.model_dump() | kept | shared)
    as_stored = finding.model_dump(mode="json")
    if report.wanted and as_stored == row.finding:
        return False
    has_new_count = finding.commit_count != row.finding.get("commit_count")
    if report.wanted and search.id == row.id and has_new_count:
        log.info("%s: commits left to search: %s", search.bug_id, finding.commit_count)
    has_come_further = report.wanted or not report.retry_at or has_new_count
    # An explanation only puts the commits in another order, which is no news.
    is_reordered = as_stored | {"commits": []} == row.finding | {"commits": []}
    is_new = row.stage != "done" or bool(has_come_further and not is_reordered)
    if is_new and row.stage == "done" and row.change:
        reopen(session, row.change)
    retry_at = report.retry_at and max(report.retry_at, now() + _LEAST_PAUSE)
    record_finding(session, row, finding, "commits" if report.wanted else "done", retry_at)
    return is_new


def _store_needs(session: Session, reports: dict[_Search, Report]) -> bool:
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
