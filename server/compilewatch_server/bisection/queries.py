"""Reads bisections, and changes with what their bisections have found."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from fastapi import Query
from sqlalchemy import ColumnElement, Text, cast, exists, false, func, select
from sqlalchemy.orm import Session

from compilewatch_common.errors import NotFound
from compilewatch_common.versions import version_key
from compilewatch_common.vocabulary import BisectionStage
from compilewatch_server.analysis.findings import Finding
from compilewatch_server.bisection.schemas import Bisection, Change, Probe, Probes
from compilewatch_server.db.models import BisectionRow, BugRow, BuildRow, ChangeRow, PointRow
from compilewatch_server.store.privacy import WITHHELD, viewer_of
from compilewatch_server.store.references import find_bugs
from compilewatch_server.web.paging import AnyRow, Key, Paging
from compilewatch_server.web.schemas import Page

_ON_EACH_SIDE = 15
Direction = Literal["oldest", "newest"]
TypedBug = Annotated[str | None, Query(description="A bug's id, or its issue's number or URL.")]


def _columns(table: type[ChangeRow | BisectionRow], **renamed: str) -> list[Any]:
    own = (column for column in table.__table__.columns if column.name not in ("finding", "cause"))
    return [column.label(renamed.get(column.name, column.name)) for column in own]


def lazily(condition: ColumnElement[bool]) -> ColumnElement[bool]:
    """Wrap a condition so that both databases walk an outer join in order, and stop after a page.

    As a plain condition, it is taken to match few rows, and so every row is joined and sorted.
    """
    return func.coalesce(condition, false())


_FINDING = cast(BisectionRow.finding, Text).label("finding")
# Subqueries and no join, so that counting changes reads no bisection.
_ITS_OWN = (
    select().where(BisectionRow.change_id == ChangeRow.id, ~BisectionRow.requested).correlate(ChangeRow)
)
CHANGES = select(
    *_columns(ChangeRow, bug_id="bug", run_id="run", cause_id="cause"),
    BugRow.title,
    BugRow.suite,
    _ITS_OWN.add_columns(BisectionRow.id).label("bisection"),
    _ITS_OWN.add_columns(_FINDING).label("finding"),
).outerjoin_from(ChangeRow, BugRow)
_BISECTIONS = select(
    *_columns(BisectionRow, bug_id="bug", change_id="change"),
    BugRow.title,
    BugRow.suite,
    _FINDING,
    select(ChangeRow.fallback).where(ChangeRow.id == BisectionRow.change_id).label("fallback"),
).outerjoin_from(BisectionRow, BugRow)


@dataclass
class BisectionFilter:
    bug: TypedBug = None
    channel: str | None = None
    change: Annotated[int | None, Query(ge=1, lt=2**31)] = None
    stage: BisectionStage | None = None
    requested: Annotated[bool | None, Query(description="Whether someone asked for it.")] = None
    order: Annotated[Direction, Query(description="By when each started.")] = "oldest"


def as_change(session: Session, row: AnyRow) -> Change:
    """Convert a row from `CHANGES`."""
    fields = row._asdict()
    if not viewer_of(session).may_read(row.suite):
        fields["signature"] = None
    finding = Finding.model_validate_json(fields["finding"])
    commit = finding.commits[0] if finding.conclusion == "commit" else None
    sentence = finding.worded(row.fallback)
    return Change(**fields, conclusion=finding.conclusion, sentence=sentence, commit=commit)


def load_change(session: Session, change_id: int) -> Change:
    """Load one change, whatever its state and revision."""
    row = session.execute(CHANGES.where(ChangeRow.id == change_id)).first()
    if row is None:
        raise NotFound(f"there is no change {change_id}")
    return as_change(session, row)


def bisection_list(session: Session, wanted: BisectionFilter, paging: Paging) -> Page[Bisection]:
    """List bisections of present revisions: one for a shared cause, unless a bug or a change is named."""
    equal = [
        (BisectionRow.channel, wanted.channel),
        (BisectionRow.change_id, wanted.change),
        (BisectionRow.stage, wanted.stage),
        (BisectionRow.requested, wanted.requested),
    ]
    query = _BISECTIONS.where(*(column == value for column, value in equal if value not in (None, "")))
    if wanted.bug:
        query = query.where(BisectionRow.bug_id.in_(named_bugs(session, wanted.bug)))
    elif not wanted.change:
        follows = exists().where(ChangeRow.id == BisectionRow.change_id, ChangeRow.cause_id != ChangeRow.id)
        query = query.where(BisectionRow.requested | ~follows)
    query = query.where(lazily(BisectionRow.revision == BugRow.revision))
    rows, cursor = paging.rows(session, query, id_key(BisectionRow, wanted.order))
    return Page(items=[as_bisection(session, row) for row in rows], next=cursor)


def as_bisection(session: Session, row: AnyRow) -> Bisection:
    """Convert a row from `_BISECTIONS`."""
    fields = row._asdict()
    fields["finding"] = finding = Finding.model_validate_json(fields["finding"])
    if finding.conclusion == "untestable" and not viewer_of(session).may_read(row.suite):
        finding.note = f"The cause is {WITHHELD}."  # It quotes the runs.
    sentence = "Cancelled." if fields["stage"] == "cancelled" else finding.worded(bool(row.fallback))
    return Bisection(**fields, sentence=sentence, inconclusive=finding.is_inconclusive)


def load_bisection(session: Session, bisection_id: int) -> Bisection:
    row = session.execute(_BISECTIONS.where(BisectionRow.id == bisection_id)).first()
    if row is None:
        raise NotFound(f"there is no bisection {bisection_id}")
    return as_bisection(session, row)


def id_key(table: type[ChangeRow | BisectionRow], order: Direction) -> Key:
    return Key(table.id, descending=order == "newest")


def named_bugs(session: Session, text: str) -> list[str]:
    """List the bugs that a filter names. An exact id, as a bug's page gives, needs no search."""
    return [text] if session.get(BugRow, text) else find_bugs(session, text)


def probes(session: Session, bisection: Bisection) -> Probes:
    query = (
        select(BuildRow.version, PointRow.mark, PointRow.run_id).join_from(PointRow, BuildRow).join(BugRow)
    )
    query = query.where(BugRow.id == bisection.bug, BugRow.revision == bisection.revision)
    query = query.where(BuildRow.channel == bisection.channel)
    before, after = version_key(bisection.finding.before), version_key(bisection.finding.after)
    low, high = min(before, version_key(bisection.low)), max(after, version_key(bisection.high))
    inside = [row for row in session.execute(query) if low <= version_key(row.version) <= high]
    inside.sort(key=lambda row: version_key(row.version))
    middle = sum(version_key(row.version) < after for row in inside)
    nearest = inside[max(0, middle - _ON_EACH_SIDE) : middle + _ON_EACH_SIDE]
    return Probes(tried=[Probe(build=v, mark=mark, run=run) for v, mark, run in nearest], total=len(inside))
