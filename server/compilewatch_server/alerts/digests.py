"""Digests: one message per subscriber and build, sent once the work on that build has ended."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import timedelta
from typing import NamedTuple

from packaging.version import Version
from sqlalchemy import ColumnElement, and_, exists, func, or_, select
from sqlalchemy.orm import Session

from compilewatch_common.settings import Settings
from compilewatch_common.settings.tables import AlertSettings
from compilewatch_common.versions import version_key
from compilewatch_server.alerts import comments, content, outbox, troubles
from compilewatch_server.analysis.bug_analysis import Urgency
from compilewatch_server.db.engine import Database
from compilewatch_server.db.models import (
    BugRow,
    BuildRow,
    ChangeRow,
    NeedRow,
    PointRow,
    QueueRow,
    RunRow,
    now,
)
from compilewatch_server.db.models.alerts import DeliveryRow, NoticeRow, SubscriptionRow
from compilewatch_server.store.edits import COMES_OR_GOES
from compilewatch_server.store.privacy import Viewer, read_as

_BUILD = func.coalesce(NoticeRow.told_build, ChangeRow.after)
"""A change moves while it narrows. Once told, it stays with the digest that told it."""
_FIND_NO_CHANGE = (Urgency.CHECK, Urgency.EXPLANATION, Urgency.VARIATION)
_MAY_FIND_A_CHANGE = QueueRow.urgency.not_in([each.name.lower() for each in _FIND_NO_CHANGE])
_IS_A_VERDICT = ChangeRow.metric.is_(None)
_WORST_FIRST = ("regressed", "changed", "slower", "fixed", "faster")


class Group(NamedTuple):
    subscriber: int
    channel: str
    build: str

    @property
    def notices(self) -> ColumnElement[bool]:
        mine = NoticeRow.subscriber_id == self.subscriber
        return and_(mine, ChangeRow.channel == self.channel, _BUILD.in_([self.build]))


def gather(database: Database, settings: Settings, between_sweeps: bool = False) -> bool:
    """Queue every digest that is due, and return whether there was any.

    `between_sweeps` says that nothing is being run. If a channel has work left for the next sweep, its
    unfinished digests then wait beyond `digest_wait`, for as long as a follow-up would.
    """
    with database.read() as session:
        subscribers = {group.subscriber for group in _due(session, settings.alerts, between_sweeps)}
    for subscriber in sorted(subscribers):
        with database.write() as session:
            # Asked again, since another process may have had its turn first.
            for group in _due(session, settings.alerts, between_sweeps, subscriber):
                _digest(session, settings, group)
    return bool(subscribers)


def held_builds(session: Session) -> list[tuple[str, str]]:
    """List the channels and builds of which some subscriber has yet to get a digest."""
    query = select(ChangeRow.channel, _BUILD).join_from(NoticeRow, ChangeRow).distinct()
    rows = session.execute(query.where(NoticeRow.waiting_since.is_not(None)))
    return sorted(
        ((channel, build) for channel, build in rows), key=lambda each: (each[0], version_key(each[1]))
    )


def _due(
    session: Session, settings: AlertSettings, between_sweeps: bool, only: int | None = None
) -> list[Group]:
    columns = (NoticeRow.subscriber_id, ChangeRow.channel, _BUILD)
    notices = select(*columns).join_from(NoticeRow, ChangeRow)
    notices = notices.where(NoticeRow.subscriber_id == only) if only else notices
    oldest = notices.add_columns(func.min(NoticeRow.waiting_since)).group_by(*columns)
    waiting = {
        Group(*row[:3]): row[3] for row in session.execute(oldest.where(NoticeRow.waiting_since.is_not(None)))
    }
    for asking, build in troubles.untold_breakages(session, only):
        waiting.setdefault(Group(asking.subscriber_id, build.channel, build.version), build.troubled_at)
    if not waiting:
        return []
    sending = notices.join(DeliveryRow, DeliveryRow.number == NoticeRow.told_in)
    # What follows a digest waits for it: if it never arrives, its reader was never told.
    held = {Group(*row) for row in session.execute(sending.where(DeliveryRow.state == "pending").distinct())}
    narrowing = notices.add_columns(ChangeRow.before, NoticeRow.told_build).where(
        ChangeRow.state == "narrowing"
    )
    ranges = defaultdict(list)
    for subscriber, channel, after, before, told_build in session.execute(narrowing.distinct()):
        ranges[subscriber, channel].append((None if told_build else before, after))
    running = {place for place in {group[1:] for group in waiting} if _is_running(session, *place)}
    paused = (
        set(session.scalars(select(QueueRow.channel).where(_MAY_FIND_A_CHANGE))) if between_sweeps else ()
    )
    due = []
    for group in waiting.keys() - held:
        is_bisecting = any(_may_end_at(group.build, *each) for each in ranges[group[:2]])
        waited = now() - waiting[group]
        if not (is_bisecting or group[1:] in running) or (
            waited >= timedelta(seconds=settings.digest_wait)
            and (
                waited >= timedelta(seconds=settings.follow_up_wait)
                or not (group.channel in paused or _was_told(session, group))
            )
        ):
            due.append(group)
    late = waiting.keys() - due
    due.sort(key=lambda group: (group.channel, version_key(group.build)))
    for group in list(due):
        if _would_overtake(session, group, late):
            late.add(group)
            due.remove(group)
    return due


def _would_overtake(session: Session, group: Group, late: Iterable[Group]) -> bool:
    """Say whether a digest has news of a bug whose change in an earlier build is still to be told."""
    alike = (each for each in late if each[:2] == group[:2])
    earlier = [each.notices for each in alike if version_key(each.build) < version_key(group.build)]
    if not earlier:
        return False
    untold = select(ChangeRow.bug_id).join_from(NoticeRow, ChangeRow).correlate(None)
    untold = untold.where(NoticeRow.told.is_(None), NoticeRow.waiting_since.is_not(None), _IS_A_VERDICT)
    its = untold.where(group.notices, ChangeRow.bug_id.in_(untold.where(or_(*earlier))))
    return bool(session.scalar(select(its.exists())))


def _newest_told(session: Session, group: Group, bugs: Iterable[str]) -> dict[str, Version]:
    """Find, by bug, the newest build in which the subscriber has been told that it came or went."""
    told = select(ChangeRow.bug_id, ChangeRow.after).join_from(NoticeRow, ChangeRow)
    told = told.where(NoticeRow.subscriber_id == group.subscriber, NoticeRow.told.is_not(None))
    told = told.where(ChangeRow.channel == group.channel, ChangeRow.bug_id.in_(bugs))
    rows = session.execute(told.where(ChangeRow.type.in_(COMES_OR_GOES), ChangeRow.state != "withdrawn"))
    return dict(sorted(((bug, version_key(build)) for bug, build in rows), key=lambda each: each[1]))


def _may_end_at(build: str, low: str | None, high: str) -> bool:
    return build == high or (low is not None and version_key(low) < version_key(build) < version_key(high))


def _is_running(session: Session, channel: str, version: str) -> bool:
    """Say whether runs that may yet find a change at this build are planned, or stored but unassessed."""
    queued = exists().where(QueueRow.channel == channel, QueueRow.version == version, QueueRow.commit == "")
    queued = queued.where(_MAY_FIND_A_CHANGE)
    assessed = exists().where(PointRow.bug_id == RunRow.bug_id, PointRow.build_id == RunRow.build_id)
    unassessed = (
        select(RunRow.id)
        .join_from(RunRow, BuildRow)
        .join(BugRow, and_(BugRow.id == RunRow.bug_id, BugRow.revision == RunRow.revision))
        .where(BuildRow.channel == channel, BuildRow.version == version)
        .where(BugRow.input_version != BugRow.assessed_version, ~assessed)
    )
    confirming = select(NeedRow.low, NeedRow.high).filter_by(urgency=int(Urgency.CONFIRMATION))
    confirming = confirming.join_from(NeedRow, BuildRow).where(
        BuildRow.channel == channel, BuildRow.index != ""
    )
    return bool(session.scalar(select(queued | unassessed.exists()))) or any(
        _may_end_at(version, low, high) for low, high in session.execute(confirming.distinct())
    )


def _was_told(session: Session, group: Group) -> bool:
    query = select(NoticeRow).join(ChangeRow).where(group.notices, NoticeRow.told.is_not(None))
    return bool(session.scalar(select(query.exists())))


def _is_trusted(row: SubscriptionRow) -> bool:
    """Say whether a token's holder or the operator chose the receiver. A comment on GitHub is for anyone."""
    return bool(row.owner) or (row.subscriber.is_configured and row.subscriber.transport != "github")


def _digest(session: Session, settings: Settings, group: Group) -> None:
    active = select(SubscriptionRow).filter_by(subscriber_id=group.subscriber, state="active")
    subscriptions = {row.id: row for row in session.scalars(active)}
    follow_up = _was_told(session, group)
    waiting = select(NoticeRow).join(ChangeRow).where(group.notices, NoticeRow.waiting_since.is_not(None))
    notices = {notice.change_id: notice for notice in session.scalars(waiting)}
    failed = select(DeliveryRow.number).filter_by(subscriber_id=group.subscriber, state="failed")
    lost = set(
        session.scalars(failed.where(DeliveryRow.number.in_(n.last_told_in for n in notices.values())))
    )
    # An address that anyone could sign up gets no more of a private suite than anyone can read.
    asked = subscriptions.keys() & {key for notice in notices.values() for key in notice.subscriptions}
    viewer = Viewer.of(settings, all(_is_trusted(subscriptions[key]) for key in asked))
    found = content.told(
        read_as(session, viewer), settings.site, select(ChangeRow).where(ChangeRow.id.in_(notices))
    )
    newest, changes = _newest_told(session, group, {change.bug for change in found}), []
    for change in found:
        notice = notices[change.id]
        notice.waiting_since = None
        if notice.told:
            is_new = change.state != "narrowing" and (
                change.gist != notice.told or notice.last_told_in in lost
            )
        else:
            is_new = change.state != "withdrawn"  # The digest that told it never arrived.
        # After "fixed", a word on the earlier regression would have a bot reopen the bug.
        is_overtaken = version_key(change.after) < newest.get(change.bug, version_key(change.after))
        if is_overtaken and change.state != "withdrawn" and not change.metric:
            notice.last_told_in = None
        elif is_new and subscriptions.keys() & notice.subscriptions:
            changes.append(change)
    asking = {key for change in changes for key in notices[change.id].subscriptions}
    broken = troubles.untold_breakages(session, group.subscriber)
    asking.update(row.id for row, build in broken if (build.channel, build.version) == group[1:])
    if not asking:
        return
    changes.sort(
        key=lambda change: (change.state == "withdrawn", _WORST_FIRST.index(change.type), change.bug)
    )
    causes = [subscriptions[key] for key in sorted(asking & subscriptions.keys())]
    telling = [notices[change.id] for change in changes]
    first_told = [notice for notice in telling if not notice.told]
    for notice, change in zip(telling, changes, strict=True):
        notice.told, notice.told_build = change.gist, group.build
    if causes[0].subscriber.transport == "github":
        comments.revise(session, settings, causes[0], changes)
        return
    shared_causes = [
        {
            "id": item.lead.cause_id,
            "signature": item.lead.signature,
            "ratio": item.ratio,
            "layer": item.layer,
            "bugs": [change.bug for change in item.changes],
        }
        for item in content.items(changes)
        if item.is_shared
    ]
    data = {
        "channel": group.channel,
        "build": group.build,
        "follow_up": follow_up,
        "changes": changes,
        "build_error": troubles.claim_breakage(session, *group),
        "shared_causes": shared_causes,
    }
    delivery = content.compose(session, settings.site, causes, "digest", **data)
    news = [(change.bug, change.type, change.gist) for change in changes]
    outbox.name_by_content(session, delivery, settings.site, *group[1:], data["build_error"], news)
    for notice in first_told:
        notice.told_in = delivery.number
    for notice in telling:
        # Only once is a lost message made up for, since its own content may be what the receiver refuses.
        notice.last_told_in = None if notice.last_told_in in lost else delivery.number
