"""Changes, bisections and events, each list in one query."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import Query
from sqlalchemy import ColumnElement, Text, cast, exists, false, func, select
from sqlalchemy.orm import Session

from compilewatch_common.errors import CompilewatchError, NotFound
from compilewatch_common.vocabulary import BisectionStage, ChangeState, ChangeType
from compilewatch_server.analysis.findings import Finding
from compilewatch_server.analysis.versions import pick_version
from compilewatch_server.db.models import BisectionRow, BugRow, BuildRow, ChangeRow, EventRow
from compilewatch_server.store.known_builds import known_builds
from compilewatch_server.store.privacy import WITHHELD, viewer_of
from compilewatch_server.store.references import find_bugs
from compilewatch_server.web.queries.paging import AnyRow, AnySelect, Key, Paging, ordered
from compilewatch_server.web.schemas.base import Page
from compilewatch_server.web.schemas.changes import Bisection, Change, Event, Feed

Order = Literal["oldest", "newest"]
Sort = Literal["found", "build"]
Bug = Annotated[str | None, Query(description="A bug's id, or its issue's number or URL.")]


def _columns(table: type[ChangeRow | BisectionRow], **renamed: str) -> list[Any]:
    own = (column for column in table.__table__.columns if column.name not in ("finding", "cause"))
    return [column.label(renamed.get(column.name, column.name)) for column in own]


def _lazily(condition: ColumnElement[bool]) -> ColumnElement[bool]:
    """Wrap a condition so that both databases walk an outer join in order, and stop after a page.

    As a plain condition, it is taken to match few rows, and so every row is joined and sorted.
    """
    return func.coalesce(condition, false())


FALLS_BACK = ChangeRow.fallback & (ChangeRow.type == "fixed")
_FINDING = cast(BisectionRow.finding, Text).label("finding")
# Subqueries and no join, so that counting changes reads no bisection.
_ITS_OWN = (
    select().where(BisectionRow.change_id == ChangeRow.id, ~BisectionRow.requested).correlate(ChangeRow)
)
_CHANGES = select(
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
class ChangeFilter:
    bug: Bug = None
    type: ChangeType | None = None
    channel: str | None = None
    state: Annotated[ChangeState | None, Query(description="By default, any but `withdrawn`.")] = None
    build: Annotated[str | None, Query(max_length=100, description="The version in `after`.")] = None
    include_withdrawn: bool = False
    cause: Annotated[int | None, Query(ge=1, lt=2**31, description="Only the changes with this `cause`.")] = (
        None
    )
    order: Annotated[Order, Query(description="Which end comes first.")] = "oldest"
    sort: Annotated[Sort, Query(description="By when each was found, or by the date of `after`.")] = "found"
    fallback: Annotated[
        bool | None, Query(description="Whether it is a fix that only falls back to eager.")
    ] = None


@dataclass
class BisectionFilter:
    bug: Bug = None
    channel: str | None = None
    change: Annotated[int | None, Query(ge=1, lt=2**31)] = None
    stage: BisectionStage | None = None
    requested: Annotated[bool | None, Query(description="Whether someone asked for it.")] = None
    order: Annotated[Order, Query(description="By when each started.")] = "oldest"


def select_changes(session: Session, wanted: ChangeFilter) -> AnySelect:
    """Select changes of present revisions, and of bugs in the catalog unless one is named."""
    build = wanted.build
    if build:
        channels = (each for name, each in known_builds(session).items() if (wanted.channel or name) == name)
        build = pick_version(build, (version for each in channels for version in each.order)) or build
    equal = [
        (ChangeRow.cause_id, wanted.cause),
        (ChangeRow.type, wanted.type),
        (ChangeRow.channel, wanted.channel),
        (ChangeRow.state, wanted.state),
        (ChangeRow.after, build),
    ]
    query = _CHANGES.where(_lazily(ChangeRow.revision == BugRow.revision), *(c == v for c, v in equal if v))
    if wanted.bug:
        query = query.where(ChangeRow.bug_id.in_(_named(session, wanted.bug)))
    else:
        query = query.where(_lazily(BugRow.in_catalog.is_(True)))
    if wanted.fallback is not None:
        query = query.where(FALLS_BACK if wanted.fallback else ~FALLS_BACK)
    if wanted.sort == "build":
        query = query.join(
            BuildRow, (BuildRow.channel == ChangeRow.channel) & (BuildRow.version == ChangeRow.after)
        )
    if not (wanted.state or wanted.include_withdrawn):
        query = query.where(ChangeRow.state != "withdrawn")
    return ordered(query, _change_keys(wanted))


def as_change(session: Session, row: AnyRow) -> Change:
    """Convert a row from `select_changes`."""
    fields = row._asdict()
    if not viewer_of(session).may_read(row.suite):
        fields["signature"] = None
    finding = Finding.model_validate_json(fields["finding"])
    commit = finding.commits[0] if finding.conclusion == "commit" else None
    sentence = finding.worded(row.fallback)
    return Change(**fields, conclusion=finding.conclusion, sentence=sentence, commit=commit)


def change_list(session: Session, wanted: ChangeFilter, paging: Paging) -> Page[Change]:
    rows, cursor = paging.rows(session, select_changes(session, wanted), *_change_keys(wanted))
    return Page(items=[as_change(session, row) for row in rows], next=cursor)


def load_change(session: Session, change_id: int) -> Change:
    """Load one change, whatever its state and revision."""
    row = session.execute(_CHANGES.where(ChangeRow.id == change_id)).first()
    if row is None:
        raise NotFound(f"there is no change {change_id}")
    return as_change(session, row)


def select_bisections(session: Session, wanted: BisectionFilter) -> AnySelect:
    """Select bisections of present revisions: one for a shared cause, unless a bug or a change is named."""
    equal = [
        (BisectionRow.channel, wanted.channel),
        (BisectionRow.change_id, wanted.change),
        (BisectionRow.stage, wanted.stage),
        (BisectionRow.requested, wanted.requested),
    ]
    query = _BISECTIONS.where(*(column == value for column, value in equal if value not in (None, "")))
    if wanted.bug:
        query = query.where(BisectionRow.bug_id.in_(_named(session, wanted.bug)))
    elif not wanted.change:
        follows = exists().where(ChangeRow.id == BisectionRow.change_id, ChangeRow.cause_id != ChangeRow.id)
        query = query.where(BisectionRow.requested | ~follows)
    return ordered(
        query.where(_lazily(BisectionRow.revision == BugRow.revision)), [_key(BisectionRow, wanted.order)]
    )


def as_bisection(session: Session, row: AnyRow) -> Bisection:
    """Convert a row from `select_bisections`."""
    fields = row._asdict()
    fields["finding"] = finding = Finding.model_validate_json(fields["finding"])
    if finding.conclusion == "untestable" and not viewer_of(session).may_read(row.suite):
        finding.note = f"The cause is {WITHHELD}."  # It quotes the runs.
    sentence = "Cancelled." if fields["stage"] == "cancelled" else finding.worded(bool(row.fallback))
    return Bisection(**fields, sentence=sentence, inconclusive=finding.is_inconclusive)


def bisection_list(session: Session, wanted: BisectionFilter, paging: Paging) -> Page[Bisection]:
    rows, cursor = paging.rows(session, select_bisections(session, wanted), _key(BisectionRow, wanted.order))
    return Page(items=[as_bisection(session, row) for row in rows], next=cursor)


def load_bisection(session: Session, bisection_id: int) -> Bisection:
    row = session.execute(_BISECTIONS.where(BisectionRow.id == bisection_id)).first()
    if row is None:
        raise NotFound(f"there is no bisection {bisection_id}")
    return as_bisection(session, row)


def event_feed(session: Session, cursor: str | None, limit: int, bug: str | None = None) -> Feed:
    """Load the events after a cursor, which is the id of the last event seen, or `now`."""
    newest = session.scalar(select(func.max(EventRow.id))) or 0
    seen = newest if cursor == "now" else int(cursor or 0)
    if seen > newest:
        # Waiting for the feed to catch up would silently skip every event until then.
        raise CompilewatchError(f"this cursor is past the last event, {newest}; was the database replaced?")
    names = ("id", "type", "state", "before", "after", "created_at")
    query = _CHANGES.add_columns(*(getattr(EventRow, name).label(f"event_{name}") for name in names))
    query = query.join(EventRow, EventRow.change_id == ChangeRow.id).where(EventRow.id > seen)
    query = query.where(ChangeRow.bug_id.in_(_named(session, bug))) if bug else query
    items = [
        Event(
            **{name: getattr(row, f"event_{name}") for name in names},
            bug=row.bug,
            channel=row.channel,
            change=as_change(session, row),
        )
        for row in session.execute(query.order_by(EventRow.id).limit(limit))
    ]
    resume = str(items[-1].id if len(items) == limit else newest)
    return Feed(items=items, next=resume if items else None, resume=resume)


def _key(table: type[ChangeRow | BisectionRow], order: Order) -> Key:
    return Key(table.id, descending=order == "newest")


def _change_keys(wanted: ChangeFilter) -> list[Key]:
    descending, found = wanted.order == "newest", _key(ChangeRow, wanted.order)
    if wanted.sort == "found":
        return [found]
    date = func.coalesce(BuildRow.published_at, BuildRow.first_seen_at)
    return [Key(date, datetime, descending), Key(BuildRow.id, int, descending), found]


def _named(session: Session, text: str) -> list[str]:
    """List the bugs that a filter names. An exact id, as a bug's page gives, needs no search."""
    return [text] if session.get(BugRow, text) else find_bugs(session, text)
