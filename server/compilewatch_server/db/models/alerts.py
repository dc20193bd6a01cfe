"""Who wants to hear of what, what they have yet to hear, and what was sent."""

import secrets
from datetime import datetime
from typing import Any, Literal

from sqlalchemy import ForeignKey, Index, UniqueConstraint, false
from sqlalchemy.orm import Mapped, mapped_column, relationship

from compilewatch_server.db.models.base import Base, now

TransportName = Literal["webhook", "email", "chat", "github"]
Topic = Literal["changes", "release_fix", "quiet"]
SubscriptionState = Literal["unconfirmed", "active", "stopped"]
DeliveryType = Literal["digest", "quiet", "gone", "test", "confirmation"]
DeliveryState = Literal["pending", "delivered", "failed", "cancelled"]

_NEVER_REUSE_IDS = {"sqlite_autoincrement": True}


def new_key() -> str:
    return secrets.token_urlsafe(24)


def _subscriber() -> ForeignKey:
    return ForeignKey("subscribers.id", ondelete="CASCADE")


class SubscriberRow(Base):
    """One address or URL, however often it was subscribed. It goes with its last subscription."""

    __tablename__ = "subscribers"
    __table_args__ = (UniqueConstraint("transport", "target"), _NEVER_REUSE_IDS)

    id: Mapped[int] = mapped_column(primary_key=True)
    transport: Mapped[TransportName]
    target: Mapped[str]
    """Its address or URL. A configured subscriber has only a name here: see `alerts.addresses`."""
    is_configured: Mapped[bool] = mapped_column(default=False, server_default=false())
    """It comes from a `[[subscription]]`, or from `alerts.github_comments`."""
    key: Mapped[str] = mapped_column(unique=True, default=new_key)
    """Manages all its subscriptions. Only mail to the address carries it."""


class SubscriptionRow(Base):
    __tablename__ = "subscriptions"
    __table_args__ = (Index(None, "subscriber_id"), Index(None, "bug_id"), _NEVER_REUSE_IDS)

    id: Mapped[int] = mapped_column(primary_key=True)
    subscriber_id: Mapped[int] = mapped_column(_subscriber())
    owner: Mapped[str | None]
    """The name of the token that made it."""
    topic: Mapped[Topic]
    bug_id: Mapped[str | None]
    issue: Mapped[str | None]
    """The upstream issue, in lower case, if that was named. It covers all its bugs, not only `bug_id`."""
    label: Mapped[str | None]
    channel: Mapped[str | None]
    types: Mapped[list[Any]]
    """Empty for every type of change."""
    state: Mapped[SubscriptionState]
    key: Mapped[str] = mapped_column(unique=True, default=new_key)
    """Manages this subscription alone. For an email address it is what confirms it."""
    secret: Mapped[str | None]
    """Signs webhooks. Each owner has its own for a URL."""
    told_gone_at: Mapped[datetime | None]
    """When its owner was told that nothing it covers is run any more. None again once something is."""
    created_at: Mapped[datetime] = mapped_column(default=now)

    subscriber: Mapped[SubscriberRow] = relationship(lazy="joined", innerjoin=True)


class DeliveryRow(Base):
    """One message. Its id and its text never change, however often it is tried."""

    __tablename__ = "deliveries"
    __table_args__ = (Index(None, "state", "due_at"), Index(None, "subscriber_id"), _NEVER_REUSE_IDS)

    number: Mapped[int] = mapped_column(primary_key=True)
    id: Mapped[str] = mapped_column(unique=True, default=lambda: f"msg_{secrets.token_hex(16)}")
    subscriber_id: Mapped[int] = mapped_column(_subscriber())
    type: Mapped[DeliveryType]
    subject: Mapped[str]
    """For a comment on GitHub, the issue."""
    body: Mapped[str]
    state: Mapped[DeliveryState] = mapped_column(default="pending")
    attempts: Mapped[int] = mapped_column(default=0)
    """Counted at each claim, so it also tells one lease from the next."""
    due_at: Mapped[datetime] = mapped_column(default=now)
    leased_until: Mapped[datetime | None] = mapped_column(index=True)
    error: Mapped[str | None]
    """Why the last attempt failed. It never names the address."""
    created_at: Mapped[datetime] = mapped_column(default=now)
    ended_at: Mapped[datetime | None]

    subscriber: Mapped[SubscriberRow] = relationship(lazy="joined", innerjoin=True)


class CauseRow(Base):
    """A subscription for which a delivery was made. An owner sees no other deliveries."""

    __tablename__ = "delivery_causes"

    subscription_id: Mapped[int] = mapped_column(
        ForeignKey("subscriptions.id", ondelete="CASCADE"), primary_key=True
    )
    delivery: Mapped[int] = mapped_column(
        ForeignKey("deliveries.number", ondelete="CASCADE"), primary_key=True, index=True
    )


class NoticeRow(Base):
    """A change that a subscriber is to hear of, or has heard of."""

    __tablename__ = "notices"

    subscriber_id: Mapped[int] = mapped_column(_subscriber(), primary_key=True)
    change_id: Mapped[int] = mapped_column(ForeignKey("changes.id"), primary_key=True, index=True)
    subscriptions: Mapped[list[Any]]
    """The ids of those that asked for it."""
    waiting_since: Mapped[datetime | None] = mapped_column(index=True)
    """None while there is nothing new to say."""
    told: Mapped[str | None]
    """The gist of what was last said."""
    told_build: Mapped[str | None]
    told_in: Mapped[int | None] = mapped_column(
        ForeignKey("deliveries.number", ondelete="SET NULL"), index=True
    )
    """The build whose digest first told it, and that digest."""
    last_told_in: Mapped[int | None] = mapped_column(
        ForeignKey("deliveries.number", ondelete="SET NULL"), index=True
    )
    """The latest digest that told it. If that is given up, it is told once more when the receiver is back."""


class SilenceRow(Base):
    """A channel's silence, or a blind or broken build of it, that a subscriber was told of."""

    __tablename__ = "silences"

    subscriber_id: Mapped[int] = mapped_column(_subscriber(), primary_key=True)
    channel: Mapped[str] = mapped_column(primary_key=True)
    mark: Mapped[str] = mapped_column(primary_key=True)
    """What failed to arrive and the last that did, or the trouble and its build."""


class EndedLinkRow(Base):
    """The link of a subscriber or subscription that has been deleted. See `alerts.links`."""

    __tablename__ = "ended_links"

    digest: Mapped[str] = mapped_column(primary_key=True)
    receiver: Mapped[str]
    """A hash of the address or URL, keyed with the link."""
    covers_all: Mapped[bool]
    """It was the address's own link, which ends all its subscriptions."""
    ended_at: Mapped[datetime] = mapped_column(default=now)


class AllowanceRow(Base):
    """One use of a rate limit that every server process shares."""

    __tablename__ = "allowances"

    id: Mapped[int] = mapped_column(primary_key=True)
    bucket: Mapped[str] = mapped_column(index=True)
    """A hash of who or what is limited."""
    expires_at: Mapped[datetime]


class CommentRow(Base):
    """Our one comment on an upstream issue."""

    __tablename__ = "upstream_comments"

    issue: Mapped[str] = mapped_column(primary_key=True)
    marker: Mapped[str]
    """Hidden in the comment, so that it is found again after a crash or the loss of this row."""
    comment_id: Mapped[str | None]
