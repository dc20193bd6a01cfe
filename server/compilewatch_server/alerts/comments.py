"""The one comment on each upstream issue. To the outbox, GitHub is one more subscriber."""

import hashlib
from collections.abc import Sequence

from sqlalchemy import func, select, update
from sqlalchemy.orm import Session

from compilewatch_common.settings import Settings
from compilewatch_server.alerts import content, outbox
from compilewatch_server.db.engine import Database
from compilewatch_server.db.models import ChangeRow, SummaryRow, now
from compilewatch_server.db.models.alerts import (
    CommentRow,
    DeliveryRow,
    NoticeRow,
    SubscriberRow,
    SubscriptionRow,
)

MAX_BODY = 65_536


def enlist(database: Database, settings: Settings) -> None:
    """Subscribe GitHub to changes, if comments are on. Only builds that appear from now on count.

    The token is needed only for sending.
    """
    if not settings.alerts.github_comments:
        return
    with database.write() as session:
        if session.scalar(select(SubscriberRow).filter_by(transport="github")) is None:
            subscriber = SubscriberRow(transport="github", target="upstream issues", is_configured=True)
            session.add(SubscriptionRow(subscriber=subscriber, topic="changes", types=[], state="active"))


def cancel_queued(session: Session) -> None:
    """Drop the comments that wait to be sent, once comments are off."""
    github = DeliveryRow.subscriber_id.in_(select(SubscriberRow.id).filter_by(transport="github"))
    queued = update(DeliveryRow).where(github, DeliveryRow.state == "pending")
    session.execute(queued.values(state="cancelled", ended_at=now()))


def is_allowed(settings: Settings, issue: str) -> bool:
    return issue.partition("#")[0].lower() in map(str.lower, settings.alerts.github_comments)


def revise(
    session: Session, settings: Settings, cause: SubscriptionRow, changed: Sequence[content.Told]
) -> None:
    """Queue the whole comment anew for each issue that one of these changes concerns."""
    for issue in sorted({change.upstream for change in changed if change.upstream}):
        if not is_allowed(settings, issue):
            continue
        # The same site always chooses the same marker, so it finds its comment even with no database left.
        marker = hashlib.sha256(f"{settings.site}\n{issue.lower()}".encode()).hexdigest()[:32]
        comment = session.get(CommentRow, issue.lower()) or CommentRow(issue=issue.lower(), marker=marker)
        session.add(comment)
        outdated = update(DeliveryRow).filter_by(subscriber_id=cause.subscriber_id, state="pending")
        session.execute(outdated.filter_by(subject=comment.issue).values(state="cancelled", ended_at=now()))
        told = select(NoticeRow.change_id).filter_by(subscriber_id=cause.subscriber_id)
        query = select(ChangeRow).where(
            ChangeRow.id.in_(told.where(NoticeRow.told.is_not(None))),
            func.lower(SummaryRow.upstream) == comment.issue,
            SummaryRow.bug_id == ChangeRow.bug_id,
        )
        changes = content.told(session, settings.site, query)
        outbox.enqueue(session, [cause], "digest", comment.issue, body(comment.marker, changes))


def body(marker: str, changes: Sequence[content.Told]) -> str:
    """Word a comment, leaving out the last changes until it fits GitHub's limit."""
    shown = len(changes)
    while True:
        text = content.word("comment", marker=marker, changes=changes[:shown], omitted=len(changes) - shown)
        if len(text.encode()) <= MAX_BODY:
            return text
        shown = shown * 3 // 4
