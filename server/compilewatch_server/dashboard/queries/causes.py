"""Changes of many bugs that have one cause, told as one item."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from pydantic import BaseModel, Field
from sqlalchemy import case, func
from sqlalchemy.orm import Session

from compilewatch_server.bisection.schemas import Change
from compilewatch_server.dashboard.queries.changes import FALLS_BACK
from compilewatch_server.db.models import BugRow, ChangeRow
from compilewatch_server.web.paging import AnySelect, reselect

HEADING = case((FALLS_BACK, "fallback"), else_=ChangeRow.type)
"""A change's type, but with fixes that only fall back to eager told apart."""
STORY = func.coalesce(ChangeRow.cause_id, ChangeRow.id)
"""Equal for changes that are told together."""
_BUGS_NAMED = 100


class NamedBug(BaseModel):
    bug: str
    title: str


class SharedCause(BaseModel):
    change: Change = Field(description="The first of its changes, which stands for all.")
    total: int
    headings: dict[str, int] = Field(description="How many of the changes are of each type, or `fallback`.")
    bugs: list[NamedBug] = Field(description=f"The first {_BUGS_NAMED}.")


def shared_causes(session: Session, changes: AnySelect, firsts: Sequence[Change]) -> dict[int, SharedCause]:
    """Gather those of `changes` that share a cause with one of `firsts`, by the id of that one."""
    by_cause = {change.cause: change for change in reversed(firsts) if change.cause}
    columns = ChangeRow.cause_id, ChangeRow.bug_id, BugRow.title, HEADING
    query = reselect(changes, *columns).where(ChangeRow.cause_id.in_(by_cause))
    rows = session.execute(query.order_by(ChangeRow.cause_id, ChangeRow.bug_id))
    found = {}
    for cause, group in groupby(rows, lambda row: row[0]):
        members, first = list(group), by_cause[cause]
        found[first.id] = SharedCause(
            change=first,
            total=len(members),
            headings=Counter(heading for *_, heading in members),
            bugs=[NamedBug(bug=bug, title=title) for _, bug, title, _ in members[:_BUGS_NAMED]],
        )
    return found
