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
    TransportName,
)

_SHOWN = 100
_UNDELIVERED = (
    DeliveryRow.type.in_(("digest", "quiet")),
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


def latest(session: Session, query: Select[DeliveryRow]) -> list[Delivery]:
    return [shown(row) for row in session.scalars(query.order_by(DeliveryRow.number.desc()).limit(_SHOWN))]


def undelivered(session: Session) -> list[Delivery]:
    """List the newest alerts that are still being tried, or were given up."""
    return latest(session, select(DeliveryRow).where(*_UNDELIVERED).options(defer(DeliveryRow.body)))


def count_undelivered(session: Session) -> int:
    return session.scalar(select(func.count()).select_from(DeliveryRow).where(*_UNDELIVERED)) or 0
