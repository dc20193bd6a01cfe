"""The outbox: who must hear of an event, noted in the transaction that stores it."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, time, timedelta
from itertools import count

from sqlalchemy import ColumnElement, func, or_, select
from sqlalchemy.orm import Session

from compilewatch_common.signatures import Failure, same_failure
from compilewatch_common.versions import version_key
from compilewatch_server.db.models import (
    BugRow,
    BuildRow,
    ChangeRow,
    ChannelRow,
    EventRow,
    RevisionRow,
    RunRow,
    StandingRow,
    now,
)
from compilewatch_server.db.models.alerts import (
    CauseRow,
    DeliveryRow,
    DeliveryType,
    NoticeRow,
    SubscriberRow,
    SubscriptionRow,
)
from compilewatch_server.store import edits
from compilewatch_server.store.known_builds import get_build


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


def catch_up(session: Session, subscription: SubscriptionRow) -> None:
    """Give a subscription the notices of the changes that were found between its sign-up and now."""
    missed = select(ChangeRow).where(
        ChangeRow.found_at >= subscription.created_at, ChangeRow.state != "withdrawn", ~ChangeRow.imported
    )
    for change in session.scalars(missed).all():
        if not _wanting(session, change, SubscriptionRow.id == subscription.id):
            continue
        key = {"subscriber_id": subscription.subscriber_id, "change_id": change.id}
        notice = session.get(NoticeRow, key) or NoticeRow(**key, subscriptions=[], waiting_since=now())
        notice.subscriptions = sorted({*notice.subscriptions, subscription.id})
        session.add(notice)


def reconsider(session: Session, subscriber: int) -> None:
    """Match what a subscriber has yet to receive to its subscriptions, after these were edited."""
    pending = set(
        session.scalars(select(DeliveryRow.number).filter_by(subscriber_id=subscriber, state="pending"))
    )
    query = select(NoticeRow, ChangeRow).join(ChangeRow).where(NoticeRow.subscriber_id == subscriber)
    for notice, change in session.execute(query).all():
        asking = _wanting(session, change, SubscriptionRow.subscriber_id == subscriber).get(subscriber, [])
        if notice.told:
            notice.subscriptions = sorted({*notice.subscriptions, *asking})
            for key in asking if notice.last_told_in in pending else ():
                session.merge(CauseRow(subscription_id=key, delivery=notice.last_told_in))
        elif asking:
            notice.subscriptions = asking
        else:
            session.delete(notice)
    session.flush()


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


def name_by_content(session: Session, row: DeliveryRow, *facts: object) -> None:
    """Give a configured subscriber's message an id that follows from what it says.

    A job that is killed before it has saved its database writes the message again, and the receiver can
    then tell that it is a repeat. A message that is meant to say the same again gets another id.
    """
    if not row.subscriber.is_configured:
        return
    for repeat in count():
        text = json.dumps([row.subscriber.transport, row.subscriber.target, row.type, *facts, repeat])
        name = f"msg_{hashlib.sha256(text.encode()).hexdigest()[:32]}"
        if session.scalar(select(DeliveryRow.number).filter_by(id=name)) is None:
            row.id = name
            return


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


def _wanting(session: Session, change: ChangeRow, *only: ColumnElement[bool]) -> dict[int, list[int]]:
    """Return the ids of the subscriptions that cover the change as it now stands, by subscriber."""
    is_released = any(not version_key(each).is_prerelease for each in (change.after, change.first_after))
    topics = ["changes", "release_fix"] if change.type == "fixed" and is_released else ["changes"]
    meta = session.get_one(BugRow, change.bug_id).meta
    labels, issue = meta.get("labels", []), meta.get("upstream", "").lower()
    row = SubscriptionRow
    if session.get_one(ChannelRow, change.channel).device not in meta.get("devices", ["cpu"]):
        # A fix on another device is not the fix, except to someone who has asked about that channel.
        only += (or_(row.topic != "release_fix", row.channel.is_not(None)),)
    query = select(row.id, row.subscriber_id, row.types, row.created_at, SubscriberRow.is_configured)
    query = query.join(SubscriberRow).where(
        row.state == "active",
        *only,
        row.topic.in_(topics),
        or_(row.bug_id.is_(None), row.bug_id == change.bug_id, row.issue == issue),
        or_(row.label.is_(None), row.label.in_(labels)),
        or_(row.channel.is_(None), row.channel == change.channel),
    )
    rows = session.execute(query.order_by(row.id))
    covering = [each for each in rows if not each.types or change.type in each.types]
    if not covering:
        return {}
    earlier = edits.earlier_changes(session, change.bug_id, change.revision)
    if any(edits.repeats(change, each) for each in earlier):
        return {}
    appeared = _appeared_for(session, change)
    # Nobody read a page before writing the configuration, so imported history sets no expectation there.
    outdated = {
        is_configured: _outdated_page_since(session, change, earlier, counts_imported=not is_configured)
        for is_configured in {each.is_configured for each in covering}
    }
    found = defaultdict(list)
    for key, subscriber, _, asked, is_configured in covering:
        outdated_since = outdated[is_configured]
        if (appeared and asked <= appeared) or (
            outdated_since and outdated_since <= asked <= change.found_at
        ):
            found[subscriber].append(key)
    return found


def _appeared_for(session: Session, change: ChangeRow) -> datetime | None:
    """Return when the change's build appeared, or None if it is older than the bug."""
    build = get_build(session, change.channel, change.after)
    appeared = appeared_at(build)
    added = session.scalars(select(func.min(RevisionRow.created_at)).filter_by(bug_id=change.bug_id)).one()
    return appeared if appeared and appeared >= added else None


def _outdated_page_since(
    session: Session, change: ChangeRow, earlier: Sequence[ChangeRow], counts_imported: bool
) -> datetime | None:
    """Return since when the bug's page showed the status that this change has replaced, if it ever did.

    Whoever subscribed in that time had not seen the change, however long its build had been listed.
    """
    standing = session.get(StandingRow, (change.bug_id, change.channel))
    if change.metric or standing is None:
        return None
    if version_key(standing.since or "0") > version_key(change.first_after):
        return None
    first_runs = (
        select(BuildRow.version, func.min(RunRow.finished_at))
        .join_from(RunRow, BuildRow)
        .where(RunRow.bug_id == change.bug_id)
        .where(BuildRow.channel == change.channel, RunRow.verdict.in_(("pass", "fail")))
        .group_by(BuildRow.version)
    )
    first_runs = first_runs if counts_imported else first_runs.where(~RunRow.imported)
    version, moment = min(session.execute(first_runs), key=lambda each: each[1], default=(None, None))
    if version and version_key(version) < version_key(change.after):
        return moment
    return _failed_before_edit(session, change, earlier) if change.type == "fixed" else None


def _failed_before_edit(session: Session, fix: ChangeRow, earlier: Sequence[ChangeRow]) -> datetime | None:
    """Return since when an earlier script showed the failure on builds that the present one calls fixed."""
    fixes = (each for each in earlier if (each.channel, each.type) == (fix.channel, "fixed"))
    if any(version_key(each.after) > version_key(fix.before) for each in fixes):
        return None
    failure = Failure(fix.kind or "error", fix.signature or "")
    moments = (
        run.finished_at
        for run in edits.earlier_runs(session, fix.bug_id, fix.revision)
        if run.channel == fix.channel and version_key(run.build) >= version_key(fix.after)
        if run.failure and same_failure(run.failure, failure)
    )
    return next(moments, None)
