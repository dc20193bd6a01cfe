"""The entries of the Atom feed: which changes it tells, under which identity and date."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from itertools import accumulate
from typing import NamedTuple

from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import Session, defer

from compilewatch_common.versions import version_key
from compilewatch_server.alerts import content
from compilewatch_server.alerts.outbox import appeared_at
from compilewatch_server.db.models import BugRow, BuildRow, ChangeRow, RevisionRow
from compilewatch_server.store import edits
from compilewatch_server.store.freshness import load_series

_ENTRIES = 200


class Entry(NamedTuple):
    id: str
    updated: datetime
    item: content.Item


class _Published(NamedTuple):
    updated: datetime
    change: ChangeRow
    first_id: int
    """The id of the change that was first published: this one, or the one that it repeats."""


def entries(session: Session, site: str, *wanted: ColumnElement[bool]) -> list[Entry]:
    """List the newest entries for the wanted changes. Those with a shared cause make one."""
    groups: dict[object, list[_Published]] = defaultdict(list)
    newest_first = sorted(
        _published(session, *wanted),
        key=lambda each: (each.updated, version_key(each.change.after), each.change.id),
        reverse=True,
    )
    for each in newest_first:
        groups[content.item_key(each.change)].append(each)
    shown = list(groups.values())[:_ENTRIES]
    ids = [each.change.id for group in shown for each in group]
    told = {
        each.id: each for each in content.told(session, site, select(ChangeRow).where(ChangeRow.id.in_(ids)))
    }
    found = []
    for group in shown:
        [item] = content.items([told[each.change.id] for each in group])
        key = f"{item.lead.url}#change-{group[0].first_id}"
        if item.is_shared:
            suffix = "-withdrawn" if item.lead.state == "withdrawn" else ""
            key = f"{site}/changes#cause-{item.lead.cause_id}{suffix}"
        found.append(Entry(key, group[0].updated, item))
    return found


def _published(session: Session, *wanted: ColumnElement[bool]) -> Iterator[_Published]:
    """Date the changes of the bugs' present scripts, and the withdrawals of any script's.

    One that an edited script has only found again keeps the identity and date that it had before. One in a
    build that is older than the bug is history, and takes the date of that build.
    """
    query = select(ChangeRow, BugRow.revision).join(BugRow, BugRow.id == ChangeRow.bug_id)
    found = session.execute(query.where(*wanted).order_by(ChangeRow.id)).all()
    if all(change.imported for change, _ in found):
        return
    firsts = select(RevisionRow.bug_id, func.min(RevisionRow.created_at)).group_by(RevisionRow.bug_id)
    firsts = firsts.where(RevisionRow.bug_id.in_(select(ChangeRow.bug_id).where(*wanted)))
    added = dict(session.execute(firsts).all())
    builds = session.scalars(select(BuildRow).options(defer(BuildRow.wheels)))
    appeared, build_dates = {(b.channel, b.version): appeared_at(b) for b in builds}, _build_dates(session)
    earlier: dict[object, list[_Published]] = defaultdict(list)
    for change, present in found:
        place = (change.channel, change.after)
        is_news = (moment := appeared[place]) and moment >= added[change.bug_id]
        own = _Published(change.updated_at if is_news else build_dates[place], change, change.id)
        alike = earlier[change.bug_id, change.channel, change.type, change.metric]
        first = next((each for each in alike if edits.repeats(change, each.change)), own)
        if change.state != "withdrawn":
            alike.append(own)
        if (change.revision == present or change.state == "withdrawn") and not first.change.imported:
            updated = change.updated_at if change.state == "withdrawn" else first.updated
            yield _Published(updated, change, first.first_id)


def _build_dates(session: Session) -> dict[tuple[str, str], datetime]:
    """Date every build, but none after a later version, so that a bug's entries stand in its own order."""
    dates = {}
    for name, series in load_series(session).items():
        builds = series.builds[::-1]
        for build, date in zip(builds, accumulate((each.date for each in builds), min), strict=True):
            dates[name, build.version] = date
    return dates
