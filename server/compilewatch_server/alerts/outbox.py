"""The outbox: who must hear of an event, noted in the transaction that stores it."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime, time, timedelta

from sqlalchemy import or_, select
from sqlalchemy.orm import Session

from compilewatch_server.analysis.versions import version_key
from compilewatch_server.db.models import BugRow, BuildRow, ChangeRow, EventRow, RevisionRow, now
from compilewatch_server.db.models.alerts import (
    CauseRow,
    DeliveryRow,
    DeliveryType,
    NoticeRow,
    SubscriptionRow,
)


def record(session: Session, event: EventRow) -> None:
    """Add, update or delete the notices of the event's change, to match who now wants it."""
    change = event.change
    if change.imported:
        return
    wanting = {} if change.state == "withdrawn" else _wanting(session, change)
    for notice in session.scalars(select(NoticeRow).filter_by(change_id=change.id)).all():
        asking = wanting.pop(notice.subscriber_id, [])
        if notice.told:
            notice.subscriptions = sorted({*notice.subscriptions, *asking})
            if change.state != "narrowing":
                notice.waiting_since = notice.waiting_since or now()
        elif asking:
            notice.subscriptions, notice.waiting_since = asking, notice.waiting_since or now()
        else:
            session.delete(notice)  # It was withdrawn, or has narrowed to a build from before they asked.
    session.add_all(
        NoticeRow(subscriber_id=subscriber, change_id=change.id, subscriptions=asking, waiting_since=now())
        for subscriber, asking in wanting.items()
    )


def enqueue(
    session: Session, causes: Iterable[SubscriptionRow], what: DeliveryType, subject: str, body: str
) -> DeliveryRow:
    """Queue a message for the one subscriber whose subscriptions `causes` are."""
    by_id = {cause.id: cause for cause in causes}
    row = DeliveryRow(subscriber=by_id[min(by_id)].subscriber, type=what, subject=subject, body=body)
    session.add(row)
    session.flush()
    session.add_all(CauseRow(subscription_id=key, delivery=row.number) for key in by_id)
    return row


def appeared_at(build: BuildRow) -> datetime | None:
    """Estimate when a build reached the index. Return None if it is undated and was always there."""
    if build.absent_at is None:
        return build.published_at and min(build.published_at, build.first_seen_at)
    if stated := build.published_at:
        if stated.time() == time():
            stated += timedelta(days=1)  # A nightly states only its day.
        # A date from before a poll that did not list the build is not when it was published.
        if stated > build.absent_at:
            return min(stated, build.first_seen_at)
    return build.first_seen_at


def _wanting(session: Session, change: ChangeRow) -> dict[int, list[int]]:
    """Return the ids of the subscriptions that cover the change as it now stands, by subscriber."""
    build = session.scalars(select(BuildRow).filter_by(channel=change.channel, version=change.after)).one()
    appeared = appeared_at(build)
    revision = session.get_one(RevisionRow, (change.bug_id, change.revision))
    if appeared is None or appeared < revision.created_at:
        return {}
    is_released = any(not version_key(each).is_prerelease for each in (change.after, change.first_after))
    topics = ["changes", "release_fix"] if change.type == "fixed" and is_released else ["changes"]
    labels = session.get_one(BugRow, change.bug_id).meta.get("labels", [])
    row = SubscriptionRow
    query = select(row.id, row.subscriber_id, row.types).where(
        row.state == "active",
        row.created_at <= appeared,
        row.topic.in_(topics),
        or_(row.bug_id.is_(None), row.bug_id == change.bug_id),
        or_(row.label.is_(None), row.label.in_(labels)),
        or_(row.channel.is_(None), row.channel == change.channel),
    )
    found = defaultdict(list)
    for key, subscriber, types in session.execute(query.order_by(row.id)):
        if not types or change.type in types:
            found[subscriber].append(key)
    return found
