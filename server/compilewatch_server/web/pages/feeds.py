"""Atom feeds, and the scripts that alerts' commands download."""

from datetime import UTC, datetime
from html import escape
from typing import Annotated, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Response
from fastapi.responses import PlainTextResponse
from feedgen.feed import FeedGenerator
from sqlalchemy import select

from compilewatch_common.errors import NotFound
from compilewatch_common.vocabulary import ChangeType
from compilewatch_server.alerts import content
from compilewatch_server.db.models import BugRow, ChangeRow, RevisionRow
from compilewatch_server.web.dependencies import Context, Reader
from compilewatch_server.web.queries.bugs import BugFilter, bug_row, select_bugs

router = APIRouter()

_ENTRIES = 200
_NEVER = datetime.fromtimestamp(0, UTC)


@router.get("/feed.atom")
def feed(
    session: Reader,
    context: Context,
    bug: str = "",
    label: str = "",
    channel: str = "",
    kind: Annotated[ChangeType | Literal[""], Query(alias="type")] = "",
) -> Response:
    """Serve an Atom feed with one entry per change, revised as the change narrows or is withdrawn."""
    if bug:
        bug_row(session, bug)
    site = context.settings.site
    equal = {"bug_id": bug, "channel": channel, "type": kind}
    query = select(ChangeRow).filter_by(imported=False, **{k: v for k, v in equal.items() if v})
    if label:
        labelled = select_bugs(BugFilter(label=label)).order_by(None)
        labelled = labelled.with_only_columns(BugRow.id, maintain_column_froms=True).correlate(None)
        query = query.where(ChangeRow.bug_id.in_(labelled))
    query = query.where(ChangeRow.revision == BugRow.revision)
    changes = content.told(session, site, query, limit=_ENTRIES)

    filters = {k: v for k, v in {"bug": bug, "label": label, "channel": channel, "type": kind}.items() if v}
    url = f"{site}/feed.atom?{urlencode(filters)}".rstrip("?")
    document = FeedGenerator()
    document.id(url)
    document.title(content.line(f"compilewatch: {', '.join(filters.values()) or 'every change'}"))
    document.author(name="compilewatch")
    document.link([{"href": url, "rel": "self"}, {"href": f"{site}/bugs/{bug}" if bug else f"{site}/"}])
    document.updated(changes[0].updated_at if changes else _NEVER)
    for change in changes:
        title, _, details = content.word("entry", change=change).partition("\n\n")
        entry = document.add_entry(order="append")
        entry.id(f"{change.url}#change-{change.id}")
        entry.title(title)
        entry.link(href=change.url)
        entry.category(term=change.type)
        entry.updated(change.updated_at)
        entry.content(f"<pre>{escape(details)}</pre>", type="html")
    return Response(document.atom_str(), media_type="application/atom+xml")


@router.get("/bugs/{bug_id}/{revision}.py")
def script(session: Reader, bug_id: str, revision: str) -> Response:
    row = session.get(RevisionRow, (bug_id, revision))
    if row is None:
        raise NotFound(f"there is no revision {revision} of a bug {bug_id}")
    return PlainTextResponse(row.script)
