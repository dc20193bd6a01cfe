"""The delivery log. Nothing in it names an address or a secret."""

from datetime import datetime

from pydantic import BaseModel, Field
from sqlalchemy import Select, func, or_, select
from sqlalchemy.orm import Session, defer

from compilewatch_server.db.models.alerts import (
    CauseRow,
    DeliveryRow,
    DeliveryState,
    DeliveryType,
    SubscriberRow,
    TransportName,
)
from compilewatch_server.store import problems

_SHOWN = 100
_UNDELIVERED = (
    DeliveryRow.type.in_(("digest", "quiet", "gone")),
    or_(DeliveryRow.state == "pending", DeliveryRow.state == "failed"),
)


class Delivery(BaseModel):
    id: str = Field(description="The `webhook-id`, and the start of a mail's `Message-ID`.")
    transport: TransportName
    type: DeliveryType
    subject: str
    state: DeliveryState
    attempts: int
    error: str | None = Field(description="Why the last attempt failed.")
    created_at: datetime
    next_attempt_at: datetime | None
    ended_at: datetime | None


def shown(row: DeliveryRow) -> Delivery:
    own = {name: getattr(row, name) for name in Delivery.model_fields if hasattr(DeliveryRow, name)}
    due = row.due_at if row.state == "pending" else None
    return Delivery(**own, transport=row.subscriber.transport, next_attempt_at=due)


def caused_by(subscription_ids: list[int]) -> Select[DeliveryRow]:
    numbers = select(CauseRow.delivery).where(CauseRow.subscription_id.in_(subscription_ids))
    return select(DeliveryRow).where(DeliveryRow.number.in_(numbers)).options(defer(DeliveryRow.body))


def latest(session: Session, query: Select[DeliveryRow], most: int = _SHOWN) -> list[Delivery]:
    return [shown(row) for row in session.scalars(query.order_by(DeliveryRow.number.desc()).limit(most))]


def undelivered(session: Session) -> list[Delivery]:
    """List the newest alerts that are still being tried, or were given up."""
    return latest(session, select(DeliveryRow).where(*_UNDELIVERED).options(defer(DeliveryRow.body)))


def count_undelivered(session: Session) -> int:
    return session.scalar(select(func.count()).select_from(DeliveryRow).where(*_UNDELIVERED)) or 0


def report_failing_confirmations(session: Session) -> None:
    """List it as a problem while confirmation mails fail, and no mail has gone out since they were queued."""
    mails = select(DeliveryRow).join(SubscriberRow).where(SubscriberRow.transport == "email")
    sent = mails.where(DeliveryRow.state == "delivered").with_only_columns(func.max(DeliveryRow.ended_at))
    failing = mails.where(DeliveryRow.type == "confirmation", DeliveryRow.error.is_not(None))
    failing = failing.where(DeliveryRow.state.in_(("pending", "failed")))
    if last_sent := session.scalar(sent):
        failing = failing.where(DeliveryRow.created_at > last_sent)
    errors = session.scalars(failing.with_only_columns(DeliveryRow.error).order_by(DeliveryRow.number)).all()
    if not errors:
        problems.clear(session, "mail")
        return
    count = "A confirmation mail" if len(errors) == 1 else f"{len(errors)} confirmation mails"
    text = f"{count} could not be sent, and no address gets alerts without one: {errors[-1]}."
    problems.report(session, "mail", "confirmations", text)
