"""Making, confirming, testing and ending subscriptions."""

import contextlib
import re
from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy import delete, exists, select, update
from sqlalchemy.orm import Session

from compilewatch_common.errors import CompilewatchError, Conflict, LimitReached, NotFound
from compilewatch_common.settings import Settings
from compilewatch_server.alerts import allowances, content, coverage, links, outbox
from compilewatch_server.alerts.coverage import MAX_TARGET, Validated, Wanted
from compilewatch_server.alerts.transports import TRANSPORTS
from compilewatch_server.alerts.transports.webhook import new_secret
from compilewatch_server.db.engine import Database
from compilewatch_server.db.models import now
from compilewatch_server.db.models.alerts import (
    AllowanceRow,
    CauseRow,
    DeliveryRow,
    SubscriberRow,
    SubscriptionRow,
    new_key,
)
from compilewatch_server.store import tokens

_HOUR, _DAY = timedelta(hours=1), timedelta(days=1)
_CONFIRMATION_LIFE = timedelta(days=3)
_TESTS_AN_HOUR = 10


def subscribe(
    database: Database, settings: Settings, wanted: Wanted, owner: str
) -> tuple[SubscriptionRow, bool]:
    """Store a token's subscription, and return it with whether it is new. Asking twice makes one."""
    checked = _validated(database, settings, wanted)
    with database.write() as session:
        return _store(session, settings, checked, owner)


def sign_up(database: Database, settings: Settings, wanted: Wanted, client: str) -> None:
    """Store a visitor's subscription, without revealing whether the address was known."""
    checked = _validated(database, settings, wanted)
    with database.write() as session:
        allowances.take(session, "sign-ups", client, settings.alerts.signups_per_client, _HOUR)
        with contextlib.suppress(LimitReached):
            _store(session, settings, checked, None)


def awaiting(session: Session, key: str) -> SubscriptionRow:
    """Find the subscription that a confirmation mail's link names."""
    row = session.scalar(select(SubscriptionRow).filter_by(key=key))
    if row is None or row.subscriber.transport != "email":
        raise NotFound(
            "this link has expired or is cut short, or the subscription was ended; subscribe again"
        )
    return row


def confirm(session: Session, key: str) -> SubscriptionRow:
    """Activate the subscription that a confirmation link names, with what it missed while it waited."""
    row = awaiting(session, key)
    if row.state != "active":
        row.state = "active"
        outbox.catch_up(session, row)
    return row


def send_test(session: Session, site: str, row: SubscriptionRow) -> DeliveryRow:
    if row.state != "active":
        raise Conflict(f"this subscription is {row.state}, so nothing is sent to it")
    if row.subscriber.transport == "github":
        raise Conflict("upstream issues get no test comments")
    allowances.take(session, "tests", str(row.subscriber_id), _TESTS_AN_HOUR, _HOUR)
    return content.compose(session, site, [row], "test")


def remove(session: Session, ids: Sequence[int]) -> None:
    """Delete subscriptions, cancel what was queued for them alone, and forget unused addresses."""
    ending = SubscriptionRow.id.in_(ids)
    rows = session.scalars(select(SubscriptionRow).where(ending)).all()
    theirs = {row.subscriber_id for row in rows}
    for row in rows:
        links.retire(session, row)
    session.execute(delete(SubscriptionRow).where(ending))
    is_wanted = exists().where(CauseRow.delivery == DeliveryRow.number)
    queued = update(DeliveryRow).where(DeliveryRow.subscriber_id.in_(theirs), DeliveryRow.state == "pending")
    session.execute(queued.where(~is_wanted).values(state="cancelled", ended_at=now()))
    has_more = exists().where(SubscriptionRow.subscriber_id == SubscriberRow.id)
    unused = (SubscriberRow.id.in_(theirs), ~has_more)
    for subscriber in session.scalars(select(SubscriberRow).where(*unused)).all():
        links.retire(session, subscriber)
    session.execute(delete(SubscriberRow).where(*unused))


def expire(session: Session) -> None:
    stale = select(SubscriptionRow.id).filter_by(state="unconfirmed")
    if ids := session.scalars(stale.where(SubscriptionRow.created_at < now() - _CONFIRMATION_LIFE)).all():
        remove(session, ids)
    session.execute(delete(AllowanceRow).where(AllowanceRow.expires_at < now()))
    links.expire(session)


def revoke_token(session: Session, name: str, heir: str | None = None) -> int:
    """Revoke a token, and end its subscriptions or give them to the token `heir`. Return how many."""
    tokens.revoke(session, name)
    rows = session.scalars(select(SubscriptionRow).filter_by(owner=name)).all()
    if heir is None:
        remove(session, [row.id for row in rows])
        return len(rows)
    scope = "operator" if any(row.topic == "quiet" for row in rows) else "subscriptions"
    if scope not in tokens.named(session, heir).scopes:
        raise Conflict(f"the token {heir} lacks the scope `{scope}`, so it cannot take these subscriptions")
    for row in rows:
        row.owner = heir
        if row.subscriber.transport != "email":
            row.key = new_key()  # The revoked token's holder has the old link to its page.
    return len(rows)


def _validated(database: Database, settings: Settings, wanted: Wanted) -> Validated:
    """Validate a request, and return it with its target and bug spelt as they are stored."""
    target = TRANSPORTS[wanted.transport](database, settings).parse(wanted.target)
    if len(target.encode()) > MAX_TARGET:
        raise CompilewatchError(f"a target may be up to {MAX_TARGET:,} bytes, once encoded")
    with database.read() as session:
        return coverage.validated(session, settings, wanted).model_copy(update={"target": target})


def _store(
    session: Session, settings: Settings, wanted: Validated, owner: str | None
) -> tuple[SubscriptionRow, bool]:
    place = {"transport": wanted.transport, "target": wanted.target}
    query = select(SubscriptionRow).filter_by(owner=owner).join(SubscriberRow).filter_by(**place)
    siblings = session.scalars(query).all()
    filters = wanted.model_dump(include={"topic", "issue", "label", "channel"})
    filters["types"] = sorted(set(wanted.types))
    filters |= {} if wanted.issue else {"bug_id": wanted.bug}  # An issue's first bug may change.
    known = next((row for row in siblings if all(getattr(row, k) == v for k, v in filters.items())), None)
    # An address that has confirmed one of a token's subscriptions has agreed to hear from that token.
    must_confirm = wanted.transport == "email" and not (owner and any(s.state == "active" for s in siblings))
    if must_confirm:
        mailbox = re.sub(r"\+[^@]*", "", wanted.target)
        limit = settings.alerts.signups_per_address
        allowances.take(session, "mails to this address", f"{owner or ''}\n{mailbox}", limit, _DAY)
    row = known or SubscriptionRow(**filters | {"bug_id": wanted.bug}, owner=owner, state="unconfirmed")
    if known is None:
        row.subscriber = session.scalar(select(SubscriberRow).filter_by(**place)) or SubscriberRow(**place)
        if wanted.transport == "webhook":
            row.secret = siblings[0].secret if siblings else new_secret()
        session.add(row)
    if row.state != "active":
        row.state, row.created_at = "unconfirmed" if must_confirm else "active", now()
    session.flush()
    if must_confirm:
        content.compose(session, settings.site, [row], "confirmation")
    return row, known is None
