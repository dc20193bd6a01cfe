"""Keeps the database's bugs in step with the catalog folders."""

import contextlib
import logging
import os
import stat
import threading
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.orm import Session

from compilewatch_common.bugs import Bug
from compilewatch_common.catalog import bug_files, load_catalog
from compilewatch_common.errors import BadFile, Conflict
from compilewatch_common.messages import storable
from compilewatch_common.settings import Settings
from compilewatch_common.vocabulary import HARNESS_VERSION
from compilewatch_server.db.engine import Database
from compilewatch_server.db.models import BugRow, StandingRow
from compilewatch_server.results.derivation import assess_pending
from compilewatch_server.store import problems
from compilewatch_server.store.bugs import mark_for_assessment, store_bugs

log = logging.getLogger(__name__)

_GONE = "this folder is gone or cannot be read; its bugs ({}) are kept as they were"
_EMPTY = (
    "this folder is empty, as an unmounted volume is; its bugs ({}) are kept as they were. "
    "If it was emptied on purpose, put any file into it"
)


class CatalogSync:
    def __init__(self, database: Database, settings: Settings, wake: threading.Event) -> None:
        self.problems: list[BadFile] = []
        self.database, self.settings, self._wake = database, settings, wake
        self._seen: object = None
        self._lock = threading.Lock()
        self._identities: dict[Path, tuple[int, int]] = {}
        """The device and inode of each folder, when it last had bugs."""
        self._missed: set[Path] = set()
        """The lost folders whose bugs are being kept."""

    def refresh(self) -> None:
        """Store and assess the bugs whose files have changed since the last call."""
        if self.load():
            assess_pending(self.database, self.settings)
            self._wake.set()

    def load(self) -> bool:
        """Store the bugs whose files have changed, and mark them for assessment. Say whether any has."""
        folders = self.settings.catalog_folders
        names = ("bundled", "own") if self.settings.catalog is None else map(str, range(len(folders)))
        labels = dict(zip(folders, names, strict=True))
        with self._lock:
            scripts = _stamps(bug_files(folders))
            beside = _stamps(path for folder in folders for path in folder.glob("[!.]*/**/*"))
            # After the listing, so that a folder which vanishes meanwhile is not taken for empty.
            filled = {path.parent for path in scripts}
            lost = [folder for folder in folders if self._is_lost(folder, folder in filled)]
            if (scripts, beside, lost) == self._seen:
                return False
            catalog = load_catalog(folders)
            on_disk = {path.stem: labels[path.parent] for path in scripts}
            with self.database.write() as session:
                kept = _store(session, catalog.bugs, on_disk, {labels[folder] for folder in lost})
                warnings = catalog.problems + [
                    BadFile(folder, None, self._loss(folder).format(count))
                    for folder in lost
                    if (count := kept[labels[folder]])
                ]
                briefs = [storable(warning.brief) for warning in warnings]
                problems.replace_all(session, "catalog", {text: f"In the catalog, {text}" for text in briefs})
            self._seen, self.problems = (scripts, beside, lost), warnings
            self._missed = {folder for folder in lost if kept[labels[folder]]}
        for problem in catalog.problems:
            log.warning("Left out of the catalog: %s", problem)
        for problem in warnings[len(catalog.problems) :]:
            log.warning("%s", problem)
        return True

    def require_own_folder(self) -> None:
        """Refuse to add a bug while the own folder is lost, since a new folder would drop its kept bugs."""
        self.refresh()
        if self.settings.own_catalog in self._missed:
            raise Conflict("the catalog's own folder is gone, empty or unreadable, so no bug can be added")

    def _loss(self, folder: Path) -> str:
        is_empty = folder not in self._identities and os.access(folder, os.R_OK | os.X_OK)
        return _EMPTY if is_empty else _GONE

    def _is_lost(self, folder: Path, has_bugs: bool) -> bool:
        """Say whether a folder is gone, unreadable, or empty without our having seen it being emptied."""
        try:
            status = folder.stat()
        except OSError:
            return True
        identity = status.st_dev, status.st_ino
        if not (stat.S_ISDIR(status.st_mode) and os.access(folder, os.R_OK | os.X_OK)):
            return True
        if has_bugs:
            self._identities[folder] = identity
        known = self._identities.get(folder)
        return known != identity if known else not any(folder.iterdir())


def _stamps(paths: Iterable[Path]) -> dict[Path, tuple[int, int]]:
    stamps = {}
    for path in paths:
        with contextlib.suppress(OSError):
            status = path.stat()
            stamps[path] = (status.st_ctime_ns, status.st_size)
    return stamps


def _store(session: Session, bugs: dict[str, Bug], on_disk: dict[str, str], lost: set[str]) -> Counter[str]:
    """Store what has changed, and count by folder the bugs that are kept although their folder is lost."""
    rows = {row.id: row for row in session.scalars(select(BugRow).filter_by(suite=None))}
    outdated = select(StandingRow.bug_id).where(StandingRow.harness_version != HARNESS_VERSION)
    mark_for_assessment(
        session, {*session.scalars(outdated), *(row.id for row in rows.values() if row.problem)}
    )
    kept = {row.id: row.folder for row in rows.values() if row.in_catalog and row.folder in lost}
    # A file that is broken for the moment leaves its bug as it was.
    if left := [row for row in rows.values() if row.in_catalog and not (row.id in on_disk or row.id in kept)]:
        log.warning("Bugs that leave the catalog, since their files are gone: %d", len(left))
    for row in left:
        row.is_tracked = False
        mark_for_assessment(session, [row.id])
    present = [bug for bug in bugs.values() if bug.id in on_disk and bug.id not in kept]
    stored = {row.id: (row.script, row.revision) for row in rows.values() if row.in_catalog}
    changed = [bug for bug in present if stored.get(bug.id) != (bug.script, bug.revision)]
    rows |= {row.id: row for row in store_bugs(session, changed, is_tracked=True)}
    for bug in present:
        rows[bug.id].folder = on_disk[bug.id]
    return Counter(map(str, kept.values()))


def catalog_bugs(session: Session) -> list[Bug]:
    return [row.bug for row in session.scalars(select(BugRow).where(BugRow.in_catalog).order_by(BugRow.id))]
