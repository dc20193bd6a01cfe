"""Finds the stored bugs that a reference names, as `compilewatch_common.references` reads it."""

from sqlalchemy import func, or_, select
from sqlalchemy.orm import Session

from compilewatch_common.errors import NotFound
from compilewatch_common.references import as_id, parse_issue, pick_bugs
from compilewatch_server.db.models import BugRow

_UPSTREAM = func.lower(BugRow.meta["upstream"].as_string())


def find_bugs(session: Session, text: str) -> list[str]:
    """List the ids of the stored bugs that `text` names, those in the catalog first."""
    likely = [BugRow.id == text, func.lower(BugRow.id) == as_id(text).lower()]
    if issue := parse_issue(text):
        likely.append(_UPSTREAM.endswith(f"#{issue.number}"))
    query = select(BugRow.id, _UPSTREAM).where(or_(*likely)).order_by(BugRow.is_tracked.desc(), BugRow.id)
    return pick_bugs(text, dict(session.execute(query).all()))


def get_bug(session: Session, text: str) -> BugRow:
    """Load the bug that `text` names, or raise `NotFound`. An exact id costs one look-up by key."""
    if row := session.get(BugRow, text):
        return row
    if found := find_bugs(session, text):
        return session.get_one(BugRow, found[0])
    issue = parse_issue(text)
    raise NotFound(f"no bug here tracks {issue}" if issue else f"there is no bug {text}")


def issue_named(text: str, bug: BugRow) -> str | None:
    """Return the issue by which `text` has found this bug, in lower case. None if it names the bug itself."""
    is_its_id = bug.id.lower() in (text.lower(), as_id(text).lower())
    return None if is_its_id else str(bug.meta["upstream"]).lower()
