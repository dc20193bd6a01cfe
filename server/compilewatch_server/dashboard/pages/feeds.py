"""Atom feeds."""

from datetime import UTC, datetime
from html import escape
from typing import Annotated, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Response
from feedgen.feed import FeedGenerator
from sqlalchemy.orm import Session

from compilewatch_common.settings import Settings
from compilewatch_common.vocabulary import ChangeType
from compilewatch_server.alerts import content, coverage
from compilewatch_server.dashboard.queries.bugs import BugFilter, select_bugs
from compilewatch_server.dashboard.queries.feed import entries
from compilewatch_server.db.models import BugRow, ChangeRow
from compilewatch_server.store.references import find_bugs, get_bug, issue_named
from compilewatch_server.web.dependencies import Context, Reader
from compilewatch_server.web.paging import reselect

router = APIRouter()

_NEVER = datetime.fromtimestamp(0, UTC)


@router.get("/feed.atom")
def feed(
    session: Reader,
    context: Context,
    bug: str = "",
    label: str = "",
    channel: str = "",
    kind: Annotated[Literal[ChangeType, ""], Query(alias="type")] = "",
) -> Response:
    """Serve an Atom feed with one entry per change, revised as the change narrows or is withdrawn."""
    document = atom(session, context.settings, bug, label, channel, kind)
    return Response(document, media_type="application/atom+xml")


def atom(
    session: Session,
    settings: Settings,
    bug: str = "",
    label: str = "",
    channel: str = "",
    kind: str = "",
    url: str | None = None,
) -> bytes:
    """Write the feed of the changes that match. `url` is its own address, if that is not the route's."""
    site, row = settings.site, get_bug(session, bug) if bug else None
    issue = issue_named(bug, row) if row else None
    bug = issue or (row.id if row else "")
    coverage.validate_channel(session, settings, channel)
    equal = ((ChangeRow.channel, channel), (ChangeRow.type, kind))
    wanted = [column == value for column, value in equal if value]
    if bug:
        wanted.append(ChangeRow.bug_id.in_(find_bugs(session, issue) if issue else [bug]))
    if label:
        coverage.validate_label(label, coverage.labels(session, include_removed=True))
        labelled = reselect(select_bugs(BugFilter(label=label)), BugRow.id).correlate(None)
        wanted.append(ChangeRow.bug_id.in_(labelled))
    found = entries(session, site, *wanted)

    filters = {k: v for k, v in {"bug": bug, "label": label, "channel": channel, "type": kind}.items() if v}
    url = url or f"{site}/feed.atom?{urlencode(filters)}".rstrip("?")
    document = FeedGenerator()
    document.id(url)
    document.title(content.line(f"compilewatch: {', '.join(filters.values()) or 'every change'}"))
    document.author(name="compilewatch")
    document.link([{"href": url, "rel": "self"}, {"href": f"{site}/bugs/{row.id}" if row else f"{site}/"}])
    document.updated(found[0].updated if found else _NEVER)
    for key, updated, item in found:
        title, _, details = content.word("entry", item=item).partition("\n\n")
        entry = document.add_entry(order="append")
        entry.id(key)
        entry.title(title)
        entry.link(href=item.lead.url)
        entry.category(term=item.lead.type)
        entry.updated(updated)
        entry.content(f"<pre>{escape(details)}</pre>", type="html")
    return bytes(document.atom_str())
