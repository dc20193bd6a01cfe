"""Keeps the database's bugs in step with the catalog folders."""

import contextlib
import logging
import threading
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.orm import Session

from compilewatch_common.bugs import Bug
from compilewatch_common.catalog import bug_files, load_catalog
from compilewatch_common.errors import BadFile
from compilewatch_common.settings import Settings
from compilewatch_common.vocabulary import HARNESS_VERSION
from compilewatch_server.db.engine import Database
from compilewatch_server.db.models import BugRow, RevisionRow, StandingRow
from compilewatch_server.results.derivation import assess_pending
from compilewatch_server.store.ingest import mark_for_assessment

log = logging.getLogger(__name__)


class CatalogSync:
    def __init__(self, database: Database, settings: Settings, wake: threading.Event) -> None:
        self.problems: list[BadFile] = []
        self.database, self.settings, self._wake = database, settings, wake
        self._seen: dict[Path, tuple[int, int]] | None = None
        self._lock = threading.Lock()

    def refresh(self) -> None:
        """Store and assess the bugs whose files have changed since the last call."""
        with self._lock:
            stamps = {}
            for path in bug_files(self.settings.catalog_folders):
                with contextlib.suppress(OSError):
                    status = path.stat()
                    stamps[path] = (status.st_ctime_ns, status.st_size)
            if stamps == self._seen:
                return
            catalog = load_catalog(self.settings.catalog_folders)
            with self.database.write() as session:
                _store(session, catalog.bugs, on_disk={path.stem for path in stamps})
            self._seen, self.problems = stamps, catalog.problems
        for problem in self.problems:
            log.warning("Left out of the catalog: %s", problem)
        assess_pending(self.database, self.settings)
        self._wake.set()


def _store(session: Session, bugs: dict[str, Bug], on_disk: set[str]) -> None:
    rows = {row.id: row for row in session.scalars(select(BugRow))}
    outdated = select(StandingRow.bug_id).where(StandingRow.harness_version != HARNESS_VERSION)
    mark_for_assessment(session, set(session.scalars(outdated)))
    for row in rows.values():
        # A file that is broken for the moment leaves its bug as it was.
        if row.in_catalog and row.id not in on_disk:
            row.in_catalog = False
            mark_for_assessment(session, [row.id])
    for bug in bugs.values():
        known = rows.get(bug.id)
        if not known or (known.script, known.revision, known.in_catalog) != (bug.script, bug.revision, True):
            store_bug(session, bug, in_catalog=True)


def catalog_bugs(session: Session) -> list[Bug]:
    return [row.bug for row in session.scalars(select(BugRow).where(BugRow.in_catalog).order_by(BugRow.id))]


def store_bug(session: Session, bug: Bug, in_catalog: bool) -> None:
    meta = bug.meta.model_dump(exclude_defaults=True)
    content = {"title": bug.title, "revision": bug.revision, "script": bug.script, "meta": meta}
    session.merge(BugRow(id=bug.id, in_catalog=in_catalog, **content))
    session.flush()
    session.merge(RevisionRow(bug_id=bug.id, revision=bug.revision, script=bug.script))
    mark_for_assessment(session, [bug.id])
