"""Stores bugs, and marks them for assessment."""

import hashlib
from collections.abc import Iterable, Sequence

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from compilewatch_common.bugs import Bug
from compilewatch_server.db.models import BugRow, RevisionRow, SuiteFileRow


def store_bugs(session: Session, bugs: Sequence[Bug], is_tracked: bool) -> list[BugRow]:
    """Store bugs as they are now, keep those revisions, and mark the bugs for assessment."""
    ids, file_ids = [bug.id for bug in bugs], store_suite_files(session, bugs)
    rows = {row.id: row for row in session.scalars(select(BugRow).where(BugRow.id.in_(ids)))}
    revisions = session.scalars(select(RevisionRow).where(RevisionRow.bug_id.in_(ids)))
    kept = {(row.bug_id, row.revision): row for row in revisions}
    mark_for_assessment(session, rows)
    for bug in bugs:
        row = rows.setdefault(bug.id, BugRow(id=bug.id))
        row.title, row.meta = bug.title, bug.meta.model_dump(exclude_defaults=True)
        row.suite, row.is_tracked = bug.meta.suite_name, is_tracked
        for each in (row, kept.setdefault((bug.id, bug.revision), RevisionRow(bug_id=bug.id))):
            each.revision, each.script, each.files = bug.revision, bug.script, bug.files
            each.suite_file_id = file_ids[bug.test_file]
    for table in (rows, kept):
        session.add_all(table.values())
        session.flush()
    return [rows[key] for key in ids]


def store_suite_files(session: Session, bugs: Iterable[Bug]) -> dict[str, str | None]:
    """Store the files of those bugs that are suites' tests, and map each file to its id."""
    ids: dict[str, str | None] = {"": None}
    for code in {bug.test_file for bug in bugs} - {""}:
        ids[code] = key = hashlib.sha256(code.encode()).hexdigest()
        if not session.scalar(select(SuiteFileRow.id).filter_by(id=key)):
            session.add(SuiteFileRow(id=key, code=code))
    return ids


def mark_for_assessment(session: Session, bug_ids: Iterable[str]) -> None:
    """Ask for these bugs to be assessed again."""
    raised = update(BugRow).where(BugRow.id.in_(bug_ids)).values(news=BugRow.input_version + 1)
    session.execute(raised.execution_options(synchronize_session=False))
