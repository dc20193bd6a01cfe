"""GitHub sync: candidates from a followed search, and the state of the catalog's upstream issues."""

import logging
from datetime import timedelta

from sqlalchemy import select

from compilewatch_common.bugs import Bug
from compilewatch_common.errors import BadFile
from compilewatch_common.settings import Settings
from compilewatch_server.catalog import importer
from compilewatch_server.catalog.sync import catalog_bugs
from compilewatch_server.db.engine import Database
from compilewatch_server.db.models import CandidateRow, UpstreamRow, now
from compilewatch_server.github.client import GitHub
from compilewatch_server.github.errors import GitHubError, IssueUnavailable, RateLimited
from compilewatch_server.github.models import Issue
from compilewatch_server.store import problems

log = logging.getLogger(__name__)

PROBLEM = "github_sync"
_RESERVE = 40
"""Of the 60 requests an hour that GitHub allows without a token, so many are left for commit searches."""


class GitHubSync:
    def __init__(self, database: Database, settings: Settings, search: str) -> None:
        self._database = database
        self._settings = settings.github
        self._search = search
        self._page = 1
        self._shortfall: str | None = None
        """What to say if the latest search listed only a part of its matches."""

    def step(self) -> float:
        """Sync once and return the seconds until the next round, which resumes after a rate limit."""
        with self._database.read() as session:
            bugs = catalog_bugs(session)
        delay, failure = self._settings.interval, None
        try:
            with GitHub.configured(self._settings, reserve=0 if self._settings.token else _RESERVE) as github:
                self._follow_search(github, bugs)
                self._refresh_states(github, bugs)
        except RateLimited as limit:
            log.warning("%s", limit)
            delay = max(1.0, (limit.until - now()).total_seconds() + 1)
            advice = "" if self._settings.token else " Set `github.token` for a higher limit."
            failure = (
                f"GitHub's rate limit blocks the sync until {limit.until:%Y-%m-%d %H:%M} UTC, so candidates "
                f"and the states of issues may be out of date.{advice}"
            )
        except GitHubError as error:
            log.warning("GitHub sync: %s", error)
            failure = (
                f"GitHub sync fails, so no candidates are found and no issue's state is refreshed: {error}"
            )
        with self._database.write() as session:
            found = {"search": failure, "matches": self._shortfall}
            problems.replace_all(session, PROBLEM, {subject: text for subject, text in found.items() if text})
        return delay

    def _follow_search(self, github: GitHub, bugs: list[Bug]) -> None:
        tracked = {bug.meta.upstream.lower() for bug in bugs if bug.meta.upstream}
        if self._page == 1:
            self._shortfall = None
        for page in github.search(self._search, self._page):
            for issue in page.issues:
                if str(issue.ref).lower() not in tracked:
                    self._consider(github, issue)
            self._page = page.next_page or 1
            if page.incomplete or (page.capped and not page.next_page):
                self._shortfall = (
                    f"GitHub listed only a part of the {page.total} matches, so candidates are being missed. "
                    "Narrow `github.search`."
                )
                log.warning("%s", self._shortfall)

    def _consider(self, github: GitHub, issue: Issue) -> None:
        with self._database.read() as session:
            row = session.scalar(select(CandidateRow).filter_by(upstream=str(issue.ref), variant=""))
        # A pending script stays as it is, so that what is approved is what was read.
        if row and (row.state != "unusable" or row.issue_updated_at == issue.updated_at):
            return
        row = row or CandidateRow(upstream=str(issue.ref))
        row.title, row.issue_updated_at = issue.title, issue.updated_at
        try:
            draft = _draft(github, issue)
            row.state, row.notes = "pending", draft.notes
            row.bug_id, row.script = draft.bug.id, draft.bug.script
        except BadFile as error:
            row.state, row.notes = "unusable", [importer.refusal_clause(error)]
        except IssueUnavailable as error:
            row.state, row.notes = "unusable", [str(error)]
        with self._database.write() as session:
            session.merge(row)
            session.merge(UpstreamRow(reference=row.upstream, state=issue.state, checked_at=now()))

    def _refresh_states(self, github: GitHub, bugs: list[Bug]) -> None:
        with self._database.read() as session:
            rows = {row.reference: row for row in session.scalars(select(UpstreamRow))}
            waiting = select(CandidateRow.upstream).filter_by(state="pending", parent=None)
            references = set(session.scalars(waiting))
        references.update(bug.meta.upstream for bug in bugs if bug.meta.upstream)
        stale = now() - timedelta(seconds=self._settings.interval / 2)
        # Longest unchecked first, so that a small quota still reaches every bug in turn.
        due = sorted((rows[r] for r in references & rows.keys()), key=lambda row: row.checked_at)
        unseen = [UpstreamRow(reference=reference) for reference in sorted(references - rows.keys())]
        for row in unseen + [row for row in due if row.checked_at < stale]:
            try:
                if changed := github.issue_state(row.reference, row.etag):
                    row.state, row.etag = changed.state, changed.etag
            except IssueUnavailable as error:
                log.warning("%s", error)
            row.checked_at = now()
            with self._database.write() as session:
                session.merge(row)


def _draft(github: GitHub, issue: Issue) -> importer.Draft:
    """Draft from the issue's description, and spend requests on its comments only if that fails."""
    try:
        return importer.draft_from_issue(issue)
    except BadFile:
        return importer.draft_from_issue(github.issue(issue.ref))
