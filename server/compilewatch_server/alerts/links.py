"""The secret links in alerts, which manage and end subscriptions without a token.

An address is forgotten with its last subscription. Its links are not, so that the one in an old mail still
works if the address subscribes again. Only hashes are kept, and none can be tested without the link.
"""

import hashlib
import hmac
from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from compilewatch_common.errors import NotFound
from compilewatch_server.db.models import now
from compilewatch_server.db.models.alerts import EndedLinkRow, SubscriberRow, SubscriptionRow

_LIFE = timedelta(days=400)


class Reach(NamedTuple):
    """What an unsubscribe link can and cannot stop."""

    rows: Sequence[SubscriptionRow]
    others: int
    """Active subscriptions of the same address or URL that have links of their own."""


def managed(session: Session, key: str) -> Sequence[SubscriptionRow]:
    """List all of an address's subscriptions by the key in its mail, or one by its own key."""
    by_key = (SubscriberRow.key == key) | (SubscriptionRow.key == key)
    query = select(SubscriptionRow).join(SubscriberRow).where(by_key)
    return session.scalars(query.order_by(SubscriptionRow.id)).all()


def reach(session: Session, key: str) -> Reach:
    """Work out what an unsubscribe link stops now. Raise `NotFound` if it is unknown or cut short."""
    everything = select(SubscriptionRow)
    if rows := managed(session, key):
        theirs = session.scalars(everything.filter_by(subscriber_id=rows[0].subscriber_id)).all()
    elif ended := session.get(EndedLinkRow, _digest(key)):
        everyone = session.scalars(select(SubscriberRow))
        same = [each.id for each in everyone if _receiver(key, each) == ended.receiver]
        theirs = session.scalars(everything.where(SubscriptionRow.subscriber_id.in_(same))).all()
        rows = theirs if ended.covers_all else []
    else:
        raise NotFound("this link is not one that this server knows")
    return Reach(rows, sum(row.state == "active" and row not in rows for row in theirs))


def retire(session: Session, owner: SubscriberRow | SubscriptionRow) -> None:
    """Remember the link of a subscriber or subscription that is about to be deleted."""
    subscriber = owner if isinstance(owner, SubscriberRow) else owner.subscriber
    receiver = _receiver(owner.key, subscriber)
    session.merge(EndedLinkRow(digest=_digest(owner.key), receiver=receiver, covers_all=owner is subscriber))


def expire(session: Session) -> None:
    session.execute(delete(EndedLinkRow).where(EndedLinkRow.ended_at < now() - _LIFE))


def _digest(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()


def _receiver(key: str, subscriber: SubscriberRow) -> str:
    return hmac.digest(key.encode(), f"{subscriber.transport}\n{subscriber.target}".encode(), "sha256").hex()
