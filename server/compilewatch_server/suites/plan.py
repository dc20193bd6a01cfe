"""Keeps the suites' projects up to date, and has the tests of each new one listed."""

import logging
from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from compilewatch_common.bugs import Metadata
from compilewatch_common.errors import CompilewatchError, NotFound
from compilewatch_common.settings import Settings
from compilewatch_common.settings.suites import SuiteSettings
from compilewatch_common.targets import BuildSpec
from compilewatch_common.tasks import Listing, ListTests, Task, is_mishap
from compilewatch_server.analysis.bug_analysis import Urgency
from compilewatch_server.db.engine import Database
from compilewatch_server.db.models import BugRow, BuildRow, ProblemRow, ProjectRow, TicketRow
from compilewatch_server.store import problems
from compilewatch_server.suites import snapshots
from compilewatch_server.suites.store import LISTING, add_listing, retire
from compilewatch_server.work.builds import wanted_ids
from compilewatch_server.work.source import Batch, Done, Plan, Scope, Source

log = logging.getLogger(__name__)

PROBLEM = "suite"
_AFTER_A_MISHAP, _AFTER_A_FAILURE = timedelta(minutes=10), timedelta(days=1)


class SuiteSync:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database, self._settings = database, settings
        self._commits: dict[str, str | None] = {}

    def refresh(self) -> None:
        """Store each project that has changed, and retire the suites that are no longer configured."""
        failures, names = {}, [suite.name for suite in self._settings.suite]
        for suite in self._settings.suite:
            try:
                self._refresh(suite)
            except (CompilewatchError, OSError) as error:
                cause = error.strerror if isinstance(error, OSError) else error
                failures[suite.name] = (
                    f"The suite {suite.name} cannot be read, so it stays as it was: {cause}"
                )
                log.warning("%s", failures[suite.name])
        with self._database.write() as session:
            problems.replace_all(session, PROBLEM, failures)
            tracked = select(BugRow.suite).distinct().where(BugRow.is_tracked, BugRow.suite.is_not(None))
            for name in set(session.scalars(tracked)).difference(names):
                retire(session, str(name))
            session.execute(delete(ProjectRow).where(ProjectRow.suite.not_in(names)))
            session.execute(
                delete(ProblemRow).filter_by(kind=LISTING).where(ProblemRow.subject.not_in(names))
            )

    def _refresh(self, suite: SuiteSettings) -> None:
        commit = snapshots.remote_commit(suite)
        if commit and commit == self._commits.get(suite.name):
            return
        found = snapshots.snapshot(suite, self._settings.own_paths)
        key = f"{suite.name}@{found.digest}"
        with self._database.write() as session:
            waiting = (
                delete(ProjectRow).filter_by(suite=suite.name, listed_at=None).where(ProjectRow.key != key)
            )
            if session.connection().execute(waiting).rowcount:
                problems.clear(session, LISTING, suite.name)
            if row := session.get(ProjectRow, key):
                row.commit = found.commit
            else:
                log.info("The project of the suite %s is new or has changed", suite.name)
                meta = suite.meta.model_dump(exclude_defaults=True) | {"suite": key}
                content = {"archive": found.archive, "files": found.test_paths, "commit": found.commit}
                session.add(ProjectRow(key=key, suite=suite.name, meta=meta, **content))
        self._commits[suite.name] = commit


class ListingOrder(NamedTuple):
    project: str

    @property
    def subject(self) -> str:
        return f"the list of the tests of {self.project}"

    @property
    def bug_id(self) -> None:
        return None


class Listings(Source[ListingOrder]):
    name, order_type, result_type = "listings", ListingOrder, Listing

    @cached_property
    def _sync(self) -> SuiteSync:
        return SuiteSync(self.database, self.settings)

    def poll(self) -> None:
        self._sync.refresh()
        with self.database.write() as session:
            unlisted = session.scalars(select(ProjectRow.key).filter_by(listed_at=None))
            is_past = TicketRow.subject.not_in([ListingOrder(key).subject for key in unlisted])
            session.execute(delete(TicketRow).filter_by(source=self.name).where(is_past))

    def wanted(self, session: Session, scope: Scope, moment: datetime) -> Plan:
        found = Plan()
        for project in session.scalars(select(ProjectRow).filter_by(listed_at=None)).all():
            devices = Metadata(**project.meta).devices
            wanted = (wanted_ids(session, c, scope.versions) for c in scope.channels if c.device in devices)
            if ids := next(filter(None, wanted), None):
                newest = scope.spec(session.get_one(BuildRow, next(reversed(ids.values()))))
                found.batches.append(Batch(self, newest, Urgency.NEWEST, [ListingOrder(project.key)]))
        return found

    def tasks(self, session: Session, build: BuildSpec, orders: Sequence[ListingOrder]) -> list[Task]:
        if (project := session.get(ProjectRow, orders[0].project)) is None:
            raise NotFound(f"{orders[0].project} has changed again")
        meta = Metadata(**project.meta)
        return [ListTests(project=project.key, meta=meta, paths=project.files, needs_sandbox=True)]

    def store(self, session: Session, done: Sequence[Done[ListingOrder]]) -> None:
        for each in done:
            if project := _unlisted(session, each.order):
                add_listing(session, project, each.build.version, each.result)

    def pause(self, session: Session, done: Done[ListingOrder], tries: int) -> timedelta | None:
        if not _unlisted(session, done.order):
            return None
        return _AFTER_A_MISHAP if is_mishap(done.result) else _AFTER_A_FAILURE


def _unlisted(session: Session, order: ListingOrder) -> ProjectRow | None:
    return session.scalar(select(ProjectRow).filter_by(key=order.project, listed_at=None))


SOURCE = Listings
