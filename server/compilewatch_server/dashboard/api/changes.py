"""Routes for changes and the feed of their events."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query

from compilewatch_server.bisection.queries import load_change
from compilewatch_server.bisection.schemas import Change
from compilewatch_server.dashboard.queries.changes import ChangeFilter, Feed, change_list, event_feed
from compilewatch_server.web.dependencies import PREFIX, Reader, RowId
from compilewatch_server.web.paging import Limit, ShortPaged, ShortPaging
from compilewatch_server.web.schemas import Page

router = APIRouter(prefix=PREFIX, tags=["Changes"])


@router.get("/changes")
def list_changes(
    session: Reader, wanted: Annotated[ChangeFilter, Depends()], paging: ShortPaged
) -> Page[Change]:
    """List changes as they now stand."""
    return change_list(session, wanted, paging)


@router.get("/changes/{change_id}")
def get_change(session: Reader, change_id: RowId) -> Change:
    """Get one change, whatever its state."""
    return load_change(session, change_id)


@router.get("/events")
def list_events(
    session: Reader,
    cursor: Annotated[
        str | None,
        Query(pattern=r"^([0-9]{0,10}|now)$", description="`resume`, `next`, an event's id, or `now`."),
    ] = None,
    limit: Limit = ShortPaging.limit,
    bug: str | None = None,
) -> Feed:
    """Read the append-only feed, oldest first: a change was found, narrowed, made final or withdrawn."""
    return event_feed(session, cursor, limit, bug)
