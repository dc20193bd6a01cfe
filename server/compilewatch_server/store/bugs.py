"""Stores bugs, and marks them for assessment."""

from collections.abc import Iterable

from sqlalchemy import update
from sqlalchemy.orm import Session

from compilewatch_common.bugs import Bug
from compilewatch_server.db.models import BugRow, RevisionRow


def store_bug(session: Session, bug: Bug, in_catalog: bool) -> BugRow:
    """Store a bug as it is now, keep that revision, and mark the bug for assessment."""
    content = {"revision": bug.revision, "script": bug.script, "files": bug.files}
    meta = bug.meta.model_dump(exclude_defaults=True)
    row = session.merge(
        BugRow(
            id=bug.id, title=bug.title, meta=meta, suite=bug.meta.suite_name, in_catalog=in_catalog, **content
        )
    )
    session.flush()
    session.merge(RevisionRow(bug_id=bug.id, **content))
    mark_for_assessment(session, [bug.id])
    return row


def mark_for_assessment(session: Session, bug_ids: Iterable[str]) -> None:
    """Ask for these bugs to be assessed again."""
    raised = update(BugRow).where(BugRow.id.in_(bug_ids)).values(news=BugRow.input_version + 1)
    session.execute(raised.execution_options(synchronize_session=False))
