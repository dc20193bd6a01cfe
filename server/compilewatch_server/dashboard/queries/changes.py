"""The lists of changes and of events, each in one query."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Literal

from fastapi import Query
from pydantic import Field
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from compilewatch_common.errors import CompilewatchError
from compilewatch_common.versions import pick_version
from compilewatch_common.vocabulary import ChangeState, ChangeType, EventType
from compilewatch_server.bisection.queries import (
    CHANGES,
    Direction,
    TypedBug,
    as_change,
    id_key,
    lazily,
    named_bugs,
)
from compilewatch_server.bisection.schemas import Change
from compilewatch_server.db.models import BugRow, BuildRow, ChangeRow, EventRow
from compilewatch_server.store.known_builds import known_builds
from compilewatch_server.web.paging import AnySelect, Key, Paging, ordered
from compilewatch_server.web.schemas import Page, Schema

Sort = Literal["found", "build"]


FALLS_BACK = ChangeRow.fallback & (ChangeRow.type == "fixed")


class Event(Schema):
    id: int
    type: EventType
    bug: str
    channel: str
    state: ChangeState = Field(description="The change's at that moment, like `before` and `after`.")
    before: str
    after: str
    created_at: datetime
    change: Change = Field(description="As it now stands.")


class Feed(Page[Event]):
    next: str | None = Field(description="Pass it as `cursor`. Null only when `items` is empty.")
    resume: str = Field(description="The `cursor` for the next poll. Never null.")


@dataclass
class ChangeFilter:
    bug: TypedBug = None
    type: ChangeType | None = None
    channel: str | None = None
    state: Annotated[ChangeState | None, Query(description="By default, any but `withdrawn`.")] = None
    build: Annotated[str | None, Query(max_length=100, description="The version in `after`.")] = None
    include_withdrawn: bool = False
    cause: Annotated[int | None, Query(ge=1, lt=2**31, description="Only the changes with this `cause`.")] = (
        None
    )
    order: Annotated[Direction, Query(description="Which end comes first.")] = "oldest"
    sort: Annotated[Sort, Query(description="By when each was found, or by the date of `after`.")] = "found"
    fallback: Annotated[
        bool | None, Query(description="Whether it is a fix that only falls back to eager.")
    ] = None


def select_changes(session: Session, wanted: ChangeFilter, of_any_bug: bool = False) -> AnySelect:
    """Select changes of present revisions. A bug that has left the catalog counts only if it is asked for."""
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
    query = CHANGES.where(lazily(ChangeRow.revision == BugRow.revision), *(c == v for c, v in equal if v))
    if wanted.bug:
        query = query.where(ChangeRow.bug_id.in_(named_bugs(session, wanted.bug)))
    elif not of_any_bug:
        query = query.where(lazily(BugRow.is_tracked.is_(True)))
    if wanted.fallback is not None:
        query = query.where(FALLS_BACK if wanted.fallback else ~FALLS_BACK)
    if wanted.sort == "build":
        query = query.join(
            BuildRow, (BuildRow.channel == ChangeRow.channel) & (BuildRow.version == ChangeRow.after)
        )
    if not (wanted.state or wanted.include_withdrawn):
        query = query.where(ChangeRow.state != "withdrawn")
    return ordered(query, _change_keys(wanted))


def change_list(session: Session, wanted: ChangeFilter, paging: Paging) -> Page[Change]:
    rows, cursor = paging.rows(session, select_changes(session, wanted), *_change_keys(wanted))
    return Page(items=[as_change(session, row) for row in rows], next=cursor)


def event_feed(session: Session, cursor: str | None, limit: int, bug: str | None = None) -> Feed:
    """Load the events after a cursor, which is the id of the last event seen, or `now`."""
    newest = session.scalar(select(func.max(EventRow.id))) or 0
    seen = newest if cursor == "now" else int(cursor or 0)
    if seen > newest:
        # Waiting for the feed to catch up would silently skip every event until then.
        raise CompilewatchError(f"this cursor is past the last event, {newest}; was the database replaced?")
    names = ("id", "type", "state", "before", "after", "created_at")
    query = CHANGES.add_columns(*(getattr(EventRow, name).label(f"event_{name}") for name in names))
    query = query.join(EventRow, EventRow.change_id == ChangeRow.id).where(EventRow.id > seen)
    query = query.where(ChangeRow.bug_id.in_(named_bugs(session, bug))) if bug else query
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


def _change_keys(wanted: ChangeFilter) -> list[Key]:
    descending, found = wanted.order == "newest", id_key(ChangeRow, wanted.order)
    if wanted.sort == "found":
        return [found]
    date = func.coalesce(BuildRow.published_at, BuildRow.first_seen_at)
    return [Key(date, datetime, descending), Key(BuildRow.id, int, descending), found]
