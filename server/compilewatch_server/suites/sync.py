"""Keeps the stored projects in step with the configured suites."""

import logging

from sqlalchemy import delete, select

from compilewatch_common.errors import CompilewatchError
from compilewatch_common.settings import Settings
from compilewatch_common.settings.suites import SuiteSettings
from compilewatch_server.db.engine import Database
from compilewatch_server.db.models import BugRow, ProblemRow, ProjectRow
from compilewatch_server.store import problems
from compilewatch_server.suites import snapshots
from compilewatch_server.suites.store import LISTING, retire

log = logging.getLogger(__name__)

PROBLEM = "suite"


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
                content = {"archive": found.archive, "files": found.test_files, "commit": found.commit}
                session.add(ProjectRow(key=key, suite=suite.name, meta=meta, **content))
        self._commits[suite.name] = commit
