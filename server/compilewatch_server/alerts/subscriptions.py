"""Making, confirming, testing and ending subscriptions."""

import contextlib
import re
from collections.abc import Sequence
from datetime import timedelta
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import delete, exists, select, update
from sqlalchemy.orm import Session

from compilewatch_common.errors import CompilewatchError, Conflict, NotFound
from compilewatch_common.settings import Settings
from compilewatch_common.vocabulary import ChangeType
from compilewatch_server.alerts import allowances, content
from compilewatch_server.alerts.transports import TRANSPORTS
from compilewatch_server.alerts.transports.webhook import new_secret
from compilewatch_server.db.engine import Database
from compilewatch_server.db.models import BugRow, ChannelRow, SummaryRow, now
from compilewatch_server.db.models.alerts import (
    AllowanceRow,
    CauseRow,
    DeliveryRow,
    SubscriberRow,
    SubscriptionRow,
    Topic,
)

_HOUR, _DAY = timedelta(hours=1), timedelta(days=1)
_CONFIRMATION_LIFE = timedelta(days=3)
_TESTS_AN_HOUR = 10
_MAX_TARGET = 1000

_Name = Annotated[str, Field(min_length=1, max_length=200)]


class Wanted(BaseModel):
    """A request for a subscription. With neither `bug` nor `label`, it covers every bug."""

    model_config = ConfigDict(
        extra="forbid",
        str_strip_whitespace=True,
        json_schema_extra={
            "examples": [
                {"transport": "webhook", "target": "https://bot.example/hook", "types": ["regressed"]}
            ]
        },
    )

    transport: Literal["webhook", "email", "chat"]
    target: str = Field(
        min_length=1, max_length=_MAX_TARGET, description="A URL, an address, or an Apprise URL."
    )
    topic: Topic = Field(
        default="changes",
        description="`release_fix`: a release has the fix. `quiet`: a channel went quiet (operators).",
    )
    bug: _Name | None = None
    label: _Name | None = None
    channel: _Name | None = None
    types: list[ChangeType] = Field(default=[], max_length=20, description="For `changes`. Empty means all.")


def subscribe(
    database: Database, settings: Settings, wanted: Wanted, owner: str
) -> tuple[SubscriptionRow, bool]:
    """Store a token's subscription, and return it with whether it is new. Asking twice makes one."""
    target = _checked(database, settings, wanted)
    with database.write() as session:
        return _store(session, settings, wanted, target, owner)


def sign_up(database: Database, settings: Settings, wanted: Wanted, client: str) -> None:
    """Store a visitor's subscription, without revealing whether the address was known."""
    target = _checked(database, settings, wanted)
    with database.write() as session:
        allowances.take(session, "sign-ups", client, settings.alerts.signups_per_client, _HOUR)
        with contextlib.suppress(allowances.TooMany):
            _store(session, settings, wanted, target, None)


def awaiting(session: Session, key: str) -> SubscriptionRow:
    """Find the subscription that a confirmation mail's link names."""
    row = session.scalar(select(SubscriptionRow).filter_by(key=key))
    if row is None or row.subscriber.transport != "email":
        raise NotFound("this link has expired, or the subscription was ended")
    return row


def managed(session: Session, key: str) -> Sequence[SubscriptionRow]:
    """List all of an address's subscriptions by the key in its mail, or one by its own key."""
    by_key = (SubscriberRow.key == key) | (SubscriptionRow.key == key)
    return session.scalars(
        select(SubscriptionRow).join(SubscriberRow).where(by_key).order_by(SubscriptionRow.id)
    ).all()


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
    theirs = set(session.scalars(select(SubscriptionRow.subscriber_id).where(ending)))
    session.execute(delete(SubscriptionRow).where(ending))
    is_wanted = exists().where(CauseRow.delivery == DeliveryRow.number)
    queued = update(DeliveryRow).where(DeliveryRow.subscriber_id.in_(theirs), DeliveryRow.state == "pending")
    session.execute(queued.where(~is_wanted).values(state="cancelled", ended_at=now()))
    has_more = exists().where(SubscriptionRow.subscriber_id == SubscriberRow.id)
    session.execute(delete(SubscriberRow).where(SubscriberRow.id.in_(theirs), ~has_more))


def expire(session: Session) -> None:
    stale = select(SubscriptionRow.id).filter_by(state="unconfirmed")
    if ids := session.scalars(stale.where(SubscriptionRow.created_at < now() - _CONFIRMATION_LIFE)).all():
        remove(session, ids)
    session.execute(delete(AllowanceRow).where(AllowanceRow.expires_at < now()))


def _checked(database: Database, settings: Settings, wanted: Wanted) -> str:
    """Validate a request, and return its target as it is stored."""
    if wanted.bug and wanted.label:
        raise CompilewatchError("give a bug or a label, not both")
    if wanted.topic == "quiet" and (wanted.bug or wanted.label):
        raise CompilewatchError("a quiet channel concerns no bug or label")
    if wanted.topic != "changes" and wanted.types:
        raise CompilewatchError("types of change can be chosen only for the topic `changes`")
    target = TRANSPORTS[wanted.transport](database, settings).parse(wanted.target)
    if len(target.encode()) > _MAX_TARGET:
        raise CompilewatchError(f"a target may be up to {_MAX_TARGET:,} bytes, once encoded")
    configured = [channel.name for channel in settings.channels(has_gpu=True)]
    with database.read() as session:
        if wanted.bug and session.get(BugRow, wanted.bug) is None:
            raise NotFound(f"there is no bug {wanted.bug}")
        if wanted.label and wanted.label not in labels(session):
            raise NotFound(f"no bug has the label {wanted.label}")
        if (
            wanted.channel
            and wanted.channel not in configured
            and not session.get(ChannelRow, wanted.channel)
        ):
            raise NotFound(f"there is no channel {wanted.channel}")
    return target


def labels(session: Session) -> list[str]:
    listed = session.scalars(select(SummaryRow.labels).distinct())
    return sorted({label for each in listed for label in each.split("\n") if label})


def _store(
    session: Session, settings: Settings, wanted: Wanted, target: str, owner: str | None
) -> tuple[SubscriptionRow, bool]:
    place = {"transport": wanted.transport, "target": target}
    query = select(SubscriptionRow).filter_by(owner=owner).join(SubscriberRow).filter_by(**place)
    siblings = session.scalars(query).all()
    filters = wanted.model_dump(include={"topic", "label", "channel"})
    filters |= {"bug_id": wanted.bug, "types": sorted(set(wanted.types))}
    known = next((row for row in siblings if all(getattr(row, k) == v for k, v in filters.items())), None)
    # An address that has confirmed one of a token's subscriptions has agreed to hear from that token.
    must_confirm = wanted.transport == "email" and not (owner and any(s.state == "active" for s in siblings))
    if must_confirm:
        mailbox = re.sub(r"\+[^@]*", "", target)
        limit = settings.alerts.signups_per_address
        allowances.take(session, "mails to this address", f"{owner or ''}\n{mailbox}", limit, _DAY)
    row = known or SubscriptionRow(**filters, owner=owner, state="unconfirmed")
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
