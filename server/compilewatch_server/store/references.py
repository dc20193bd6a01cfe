"""Bugs as people name them. Every field, route and command reads a reference here.

A reference is a bug's id, its file's name or its page's URL; or its upstream issue as a URL,
`owner/repo#183370`, `issue 183370`, `#183370` or `183370`.
"""

import re
from collections.abc import Mapping

from sqlalchemy import func, or_, select
from sqlalchemy.orm import Session

from compilewatch_common.errors import NotFound
from compilewatch_server.db.models import BugRow
from compilewatch_server.github.models import IssueRef

PYTORCH = "pytorch/pytorch"
LONGEST_REFERENCE = 500
"""In a field that takes a report or a traceback too, a longer text is one of those."""

_NUMBER = re.compile(r"(?:(?:pytorch|github|gh|issues?|bug)[ :/-]*)*#? ?(\d{1,10})", re.ASCII | re.IGNORECASE)
_PAGE = re.compile(r"\S*/bugs/([^/?#\s]+)\S*")
_UPSTREAM = func.lower(BugRow.meta["upstream"].as_string())


def parse_issue(text: str) -> IssueRef | None:
    """Parse a typed issue, in lower case. A number without a repository is PyTorch's."""
    text = _trimmed(text)
    number = _NUMBER.fullmatch(text)
    return IssueRef(PYTORCH, int(number[1])) if number else IssueRef.parse(text.lower())


def pick_bugs(text: str, upstreams: Mapping[str, str | None]) -> list[str]:
    """List the ids that `text` names, likeliest first, among bugs given as id and upstream issue.

    An id names one bug. An issue may have several, and a bare number may be any repository's.
    """
    if text in upstreams:
        return [text]
    name, issue = _as_id(text), parse_issue(text)
    if same := [bug for bug in upstreams if bug.lower() == name.lower()]:
        return [name] if name in same else same
    if issue is None:
        return []
    issues = {bug: (upstream or "").lower() for bug, upstream in upstreams.items()}
    found = [bug for bug in issues if issues[bug] == str(issue)]
    if not found and _NUMBER.fullmatch(_trimmed(text)):
        found = [bug for bug in issues if issues[bug].endswith(f"#{issue.number}")]
    return found


def find_bugs(session: Session, text: str) -> list[str]:
    """List the ids of the stored bugs that `text` names, those in the catalog first."""
    likely = [BugRow.id == text, func.lower(BugRow.id) == _as_id(text).lower()]
    if issue := parse_issue(text):
        likely.append(_UPSTREAM.endswith(f"#{issue.number}"))
    query = select(BugRow.id, _UPSTREAM).where(or_(*likely)).order_by(BugRow.in_catalog.desc(), BugRow.id)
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
    is_its_id = bug.id.lower() in (text.lower(), _as_id(text).lower())
    return None if is_its_id else str(bug.meta["upstream"]).lower()


def _trimmed(text: str) -> str:
    """Strip the brackets, quotes and punctuation that come along when a reference is copied from prose."""
    return " ".join(text.split()).strip("<>()[]'\"`.,; ")


def _as_id(text: str) -> str:
    page = _PAGE.fullmatch(text := _trimmed(text))
    return page[1] if page else text.removesuffix(".py")
