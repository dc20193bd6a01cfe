"""Keeps the database's bugs in step with the catalog folders."""

import contextlib
import threading
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.orm import Session

from compilewatch_common.bugs import Bug
from compilewatch_common.catalog import bug_files, load_catalog
from compilewatch_common.errors import BadFile
from compilewatch_common.vocabulary import HARNESS_VERSION
from compilewatch_server.database import Database
from compilewatch_server.ingest import mark_news
from compilewatch_server.models import BugRow, RevisionRow, StandingRow


class CatalogSync:
    def __init__(self, database: Database, folders: list[Path]) -> None:
        self.problems: list[BadFile] = []
        self._database = database
        self._folders = folders
        self._seen: dict[Path, tuple[int, int]] | None = None
        self._lock = threading.Lock()

    def refresh(self) -> bool:
        """Returns whether any file has changed since the last call."""
        with self._lock:
            stamps = {}
            for path in bug_files(self._folders):
                with contextlib.suppress(OSError):
                    status = path.stat()
                    stamps[path] = (status.st_ctime_ns, status.st_size)
            if stamps == self._seen:
                return False
            catalog = load_catalog(self._folders)
            with self._database.write() as session:
                _store(session, catalog.bugs, on_disk={path.stem for path in stamps})
            self._seen, self.problems = stamps, catalog.problems
            return True


def _store(session: Session, bugs: dict[str, Bug], on_disk: set[str]) -> None:
    rows = {row.id: row for row in session.scalars(select(BugRow))}
    outdated = select(StandingRow.bug_id).where(StandingRow.harness_version != HARNESS_VERSION)
    mark_news(session, set(session.scalars(outdated)))
    for row in rows.values():
        # A file that is broken for the moment leaves its bug as it was.
        if row.in_catalog and row.id not in on_disk:
            row.in_catalog = False
            mark_news(session, [row.id])
    for bug in bugs.values():
        known = rows.get(bug.id)
        if not known or (known.script, known.revision, known.in_catalog) != (bug.script, bug.revision, True):
            store_bug(session, bug, in_catalog=True)


def catalog_bugs(session: Session) -> list[Bug]:
    return [row.bug for row in session.scalars(select(BugRow).where(BugRow.in_catalog).order_by(BugRow.id))]


def store_bug(session: Session, bug: Bug, in_catalog: bool) -> None:
    meta = bug.meta.model_dump(exclude_defaults=True)
    session.merge(
        BugRow(
            id=bug.id,
            title=bug.title,
            revision=bug.revision,
            script=bug.script,
            meta=meta,
            in_catalog=in_catalog,
        )
    )
    session.flush()
    session.merge(RevisionRow(bug_id=bug.id, revision=bug.revision, script=bug.script))
    mark_news(session, [bug.id])
