"""What a tracker needs besides its runs, to go on from its own export as if its database had not been lost.

That is when it saw each build, which changes it had found, and which of them it had told. It holds no
address, and nothing of a test that the viewer may not read. A stranger's import ignores all of it.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from pydantic import BaseModel
from sqlalchemy import Select, cast, exists, func, select, update
from sqlalchemy.dialects.postgresql import REGCLASS
from sqlalchemy.orm import Session, defer

from compilewatch_server.alerts import configured
from compilewatch_server.db.models import (
    BisectionRow,
    BugRow,
    BuildRow,
    ChangeRow,
    ChannelRow,
    EventRow,
    RunRow,
)
from compilewatch_server.db.models.alerts import CommentRow, NoticeRow, SilenceRow, SubscriptionRow
from compilewatch_server.db.models.base import Base
from compilewatch_server.operations.history_format import (
    BisectionPart,
    ChangeRecord,
    CommentRecord,
    EventPart,
    ImportedRunsRecord,
    NoticeRecord,
    PollRecord,
    ReceiverRecord,
    SightingRecord,
    SilenceRecord,
    SiteRecord,
    TrackerRecord,
)
from compilewatch_server.results.causes import regroup
from compilewatch_server.store.privacy import viewer_of

_IDS_IN_A_RECORD = 10_000


def records(session: Session, site: str) -> Iterator[TrackerRecord]:
    """Yield the records that follow the history in the export of the tracker at `site`."""
    yield SiteRecord(url=site)
    readable = select(BugRow.id).where(viewer_of(session).readable).correlate(None)
    imported = select(RunRow.id).where(RunRow.imported, RunRow.bug_id.in_(readable)).order_by(RunRow.id)
    for ids in session.scalars(imported).partitions(_IDS_IN_A_RECORD):
        yield ImportedRunsRecord(ids=list(ids))
    for channel in session.scalars(select(ChannelRow).order_by(ChannelRow.name)):
        yield PollRecord(**_fields(channel, PollRecord))
    builds = select(BuildRow).options(defer(BuildRow.wheels)).order_by(BuildRow.channel, BuildRow.version)
    for build in session.scalars(builds):
        yield SightingRecord(**_fields(build, SightingRecord))
    changes = select(ChangeRow.id).where(ChangeRow.bug_id.in_(readable)).correlate(None)
    yield from _changes(session, changes)
    for key, rows in _receivers(session):
        yield ReceiverRecord(key=key, since=min(row.created_at for row in rows))
        theirs = {"subscriber_id": rows[0].subscriber_id}
        notices = select(NoticeRow).filter_by(**theirs).where(NoticeRow.change_id.in_(changes))
        for notice in session.scalars(notices.order_by(NoticeRow.change_id)):
            yield NoticeRecord(receiver=key, **_fields(notice, NoticeRecord))
        for silence in session.scalars(select(SilenceRow).filter_by(**theirs).order_by("channel", "mark")):
            yield SilenceRecord(receiver=key, **_fields(silence, SilenceRecord))
    for comment in session.scalars(select(CommentRow).order_by(CommentRow.issue)):
        yield CommentRecord(**_fields(comment, CommentRecord))


def is_unused(session: Session) -> bool:
    """Say whether a database has neither read an index nor found a change, so that nothing can clash."""
    return not session.scalar(select(exists(ChangeRow) | exists().where(ChannelRow.polled_at.is_not(None))))


def restore(session: Session, given: Sequence[TrackerRecord]) -> None:
    """Store a tracker's records in an unused database that has its runs and its configured subscriptions.

    A subscription that was edited since the export is not recognised, and starts afresh.
    """
    receivers: dict[str, list[list[SubscriptionRow]]] = {}
    for key, rows in _receivers(session):
        receivers.setdefault(key, []).append(rows)
    found = [each for each in given if isinstance(each, ChangeRecord)]
    _add_changes(session, found)
    for record in given:
        match record:
            case ImportedRunsRecord():
                session.execute(update(RunRow).where(RunRow.id.in_(record.ids)).values(imported=True))
            case PollRecord():
                session.execute(
                    update(ChannelRow).filter_by(name=record.name).values(_fields(record, ChannelRow))
                )
            case SightingRecord():
                place = record.model_dump(include={"channel", "version"})
                session.execute(update(BuildRow).filter_by(**place).values(_fields(record, BuildRow)))
            case ReceiverRecord():
                for row in (row for rows in receivers.get(record.key, ()) for row in rows):
                    row.created_at = min(row.created_at, record.since)
            case NoticeRecord():
                for rows in receivers.get(record.receiver, ()):
                    whose = {
                        "subscriber_id": rows[0].subscriber_id,
                        "subscriptions": [row.id for row in rows],
                    }
                    session.merge(NoticeRow(**whose, **_fields(record, NoticeRow)))
            case SilenceRecord():
                for rows in receivers.get(record.receiver, ()):
                    session.merge(
                        SilenceRow(subscriber_id=rows[0].subscriber_id, **_fields(record, SilenceRow))
                    )
            case CommentRecord():
                session.merge(CommentRow(**_fields(record, CommentRow)))
    regroup(session, {each.cause for each in found})  # A private suite's change may have led a group.


def _changes(session: Session, ids: Select[int]) -> Iterator[ChangeRecord]:
    events: dict[int, list[EventPart]] = {}
    for event in session.scalars(select(EventRow).where(EventRow.change_id.in_(ids)).order_by(EventRow.id)):
        events.setdefault(event.change_id, []).append(EventPart(**_fields(event, EventPart), type=event.type))
    query = select(ChangeRow, BisectionRow).join(BisectionRow).where(~BisectionRow.requested)
    for change, bisection in session.execute(query.where(ChangeRow.id.in_(ids)).order_by(ChangeRow.id)):
        yield ChangeRecord(
            **_fields(change, ChangeRecord),
            change_type=change.type,
            bisection=BisectionPart(**_fields(bisection, BisectionPart)),
            events=events.get(change.id, []),
        )


def _add_changes(session: Session, found: Iterable[ChangeRecord]) -> None:
    """Store changes under the ids that they had, which are in feeds, alerts and the pages' addresses."""
    for record in found:
        change = ChangeRow(**_fields(record, ChangeRow), type=record.change_type)
        place = record.model_dump(include={"bug_id", "revision", "channel"})
        own = dict(record.bisection) | {"finding": record.bisection.finding.model_dump(mode="json")}
        session.add(BisectionRow(**place, **own, change=change, requested=False))
        session.add_all(EventRow(**dict(event), change=change) for event in record.events)
    session.flush()
    if session.connection().dialect.name == "postgresql":  # SQLite goes on from the highest id by itself.
        for table in (ChangeRow, BisectionRow, EventRow):
            sequence = func.pg_get_serial_sequence(table.__tablename__, "id")
            session.execute(select(func.setval(cast(sequence, REGCLASS), func.max(table.id))))


def _receivers(session: Session) -> Iterator[tuple[str, list[SubscriptionRow]]]:
    """Key each configured subscriber by its transport and by what it covers, which gives no address away."""
    for (transport, _), rows in configured.by_subscriber(session).items():
        covered = sorted(json.dumps(configured.Covered.of(row)) for row in rows)
        yield hashlib.sha256(json.dumps([transport, covered]).encode()).hexdigest()[:32], rows


def _fields(source: Base | BaseModel, target: type[Base | BaseModel]) -> dict[str, Any]:
    """Take the values that a row and a record both have. A record's `type` only says which record it is."""
    names = [
        each.model_fields.keys() if issubclass(each, BaseModel) else each.__mapper__.column_attrs.keys()
        for each in (type(source), target)
    ]
    return {name: getattr(source, name) for name in names[0] if name in names[1] and name != "type"}
