"""Subscriptions in the REST API."""

from datetime import datetime
from typing import Annotated, Self

from fastapi import APIRouter, Depends, Request, Response
from pydantic import Field
from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from compilewatch_common.errors import NotFound
from compilewatch_common.vocabulary import ChangeType
from compilewatch_server.alerts import log, subscriptions
from compilewatch_server.alerts.subscriptions import Wanted
from compilewatch_server.db.models.alerts import (
    DeliveryRow,
    SubscriptionRow,
    SubscriptionState,
    Topic,
    TransportName,
)
from compilewatch_server.store import tokens
from compilewatch_server.web import subscriptions_pages
from compilewatch_server.web.dependencies import BearerToken, Context, Reader, RowId, require
from compilewatch_server.web.paging import Key, Paged
from compilewatch_server.web.schemas import Page
from compilewatch_server.web.schemas.base import Schema
from compilewatch_server.web.subscriptions_access import CHECK_YOUR_MAIL, admit, limited

api = APIRouter(prefix="/api/v1/subscriptions", tags=["Subscriptions"])


class Subscription(Schema):
    id: int
    transport: TransportName
    target: str
    topic: Topic
    bug: str | None
    label: str | None
    channel: str | None
    types: list[ChangeType]
    state: SubscriptionState = Field(description="`stopped` once its receiver has answered 410.")
    owner: str | None = Field(description="The name of the token that made it.")
    created_at: datetime

    @classmethod
    def of(cls, row: SubscriptionRow, **more: str | None) -> Self:
        own = {
            name: getattr(row, name) for name in Subscription.model_fields if hasattr(SubscriptionRow, name)
        }
        return cls(
            **own, **more, transport=row.subscriber.transport, target=row.subscriber.target, bug=row.bug_id
        )


class Subscribed(Subscription):
    secret: str | None = Field(description="For a webhook: verifies its signatures.")
    manage_url: str | None = Field(
        description="A page that needs no token. An address gets its link by mail."
    )


class Accepted(Schema):
    detail: str = CHECK_YOUR_MAIL


def _visible(
    name: Annotated[str, Depends(require("subscriptions"))], token: BearerToken, session: Reader
) -> Select[SubscriptionRow]:
    grant = tokens.grant(session, token)
    everyone = select(SubscriptionRow)
    return everyone if grant and "operator" in grant.scopes else everyone.filter_by(owner=name)


Visible = Annotated[Select[SubscriptionRow], Depends(_visible)]


@api.post(
    "",
    status_code=201,
    response_model=None,
    responses={
        200: {"model": Subscribed},
        201: {"model": Subscribed},
        202: {"model": Accepted},
        404: {},
        409: {},
    },
    openapi_extra={"security": [{}]},
)
def subscribe(
    request: Request, response: Response, context: Context, token: BearerToken, wanted: Wanted
) -> Subscribed | Accepted:
    """Answers 200 if the token has this subscription already, and 409 for email on a server that sends none.

    Without a token, only email is accepted, and the answer is 202 whoever the address belongs to.
    """
    admitted = admit(request, context, token, wanted)
    if admitted is None:
        response.status_code = 202
        return Accepted()
    row, is_new = admitted
    response.status_code = 201 if is_new else 200
    response.headers["Location"] = f"{api.prefix}/{row.id}"
    link = None if wanted.transport == "email" else f"{context.settings.site}/subscriptions/{row.key}"
    return Subscribed.of(row, secret=row.secret, manage_url=link)


@api.get("")
def list_subscriptions(session: Reader, visible: Visible, paging: Paged) -> Page[Subscription]:
    """The token's own. An operator sees everyone's."""
    rows, cursor = paging.rows(session, visible, Key(SubscriptionRow.id))
    return Page(items=[Subscription.of(row[0]) for row in rows], next=cursor)


@api.get("/{subscription_id}")
def get_subscription(session: Reader, visible: Visible, subscription_id: RowId) -> Subscription:
    """One subscription."""
    return Subscription.of(_one(session, visible, subscription_id))


@api.delete("/{subscription_id}", status_code=204)
def unsubscribe(context: Context, visible: Visible, subscription_id: RowId) -> None:
    """Ends it. What was queued for it alone is not sent."""
    with context.database.write() as session:
        subscriptions.remove(session, [_one(session, visible, subscription_id).id])


@api.get("/{subscription_id}/deliveries")
def list_deliveries(
    session: Reader, visible: Visible, subscription_id: RowId, paging: Paged
) -> Page[log.Delivery]:
    """Its delivery log, newest first."""
    query = log.caused_by([_one(session, visible, subscription_id).id])
    rows, cursor = paging.rows(session, query, Key(DeliveryRow.number, descending=True))
    return Page(items=[log.shown(row[0]) for row in rows], next=cursor)


@api.post("/{subscription_id}/test", status_code=202, responses={409: {}})
def send_test(context: Context, visible: Visible, subscription_id: RowId) -> log.Delivery:
    """Queues a test message, which is tried once. The delivery log shows how it went."""
    with limited(), context.database.write() as session:
        row = _one(session, visible, subscription_id)
        return log.shown(subscriptions.send_test(session, context.settings.site, row))


def _one(session: Session, visible: Select[SubscriptionRow], key: int) -> SubscriptionRow:
    row = session.scalar(visible.where(SubscriptionRow.id == key))
    if row is None:
        raise NotFound(f"this token has no subscription {key}")
    return row


router = APIRouter()
router.include_router(api)
router.include_router(subscriptions_pages.router)
