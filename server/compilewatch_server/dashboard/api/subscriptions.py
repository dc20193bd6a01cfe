"""Routes for subscriptions, and the rule on who may make one."""

from datetime import datetime
from typing import Annotated, Self

from fastapi import APIRouter, Depends, Request, Response
from pydantic import Field
from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from compilewatch_common.errors import Conflict, NotFound
from compilewatch_common.vocabulary import ChangeType
from compilewatch_server.alerts import addresses, gone, log, subscriptions
from compilewatch_server.alerts.coverage import Wanted
from compilewatch_server.db.models.alerts import (
    DeliveryRow,
    SubscriptionRow,
    SubscriptionState,
    Topic,
    TransportName,
)
from compilewatch_server.web.context import WebContext
from compilewatch_server.web.dependencies import (
    PREFIX,
    BearerToken,
    Context,
    Reader,
    RowId,
    client_of,
    owner_for,
    validate_token,
)
from compilewatch_server.web.paging import Key, Paged
from compilewatch_server.web.schemas import Page, Schema

CHECK_YOUR_MAIL = (
    "A link to confirm is on its way to that address, unless it has been sent too many today. "
    "No alert is sent until it is confirmed."
)

router = APIRouter(prefix=f"{PREFIX}/subscriptions", tags=["Subscriptions"])


class Subscription(Schema):
    id: int
    transport: TransportName
    target: str
    topic: Topic
    bug: str | None
    issue: str | None = Field(description="If an issue was named, it covers all of that issue's bugs.")
    label: str | None
    channel: str | None
    types: list[ChangeType]
    state: SubscriptionState = Field(
        description="`stopped` once its receiver has answered 410, or a chat service 404; also while `gone`."
    )
    gone: str | None = Field(
        description="Why it can bring no alert, while its bug, test or label is not run."
    )
    owner: str | None = Field(description="The name of the token that made it.")
    configured: bool = Field(description="It comes from the configuration, and can be ended only there.")
    created_at: datetime

    @classmethod
    def of(cls, row: SubscriptionRow, gone: str | None = None, **more: str | None) -> Self:
        own = {
            name: getattr(row, name) for name in Subscription.model_fields if hasattr(SubscriptionRow, name)
        }
        own |= {
            "gone": gone,
            "state": "stopped" if gone else row.state,
            "configured": row.subscriber.is_configured,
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


def _visible(context: Context, token: BearerToken) -> Select[SubscriptionRow]:
    owner = owner_for(context, token, "subscriptions")
    return select(SubscriptionRow).filter_by(owner=owner) if owner else select(SubscriptionRow)


Visible = Annotated[Select[SubscriptionRow], Depends(_visible)]


@router.post(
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
    """Subscribe to alerts. Answers 200 if the token has this subscription already.

    Without a token, only email is accepted, and the answer is 202 whoever the address belongs to.
    Email on a server that sends none gets 409.
    """
    admitted = admit(request, context, token, wanted)
    if admitted is None:
        response.status_code = 202
        return Accepted()
    row, is_new = admitted
    response.status_code = 201 if is_new else 200
    response.headers["Location"] = f"{router.prefix}/{row.id}"
    link = None if wanted.transport == "email" else f"{context.settings.site}/subscriptions/{row.key}"
    return Subscribed.of(row, secret=row.secret, manage_url=link)


@router.get("")
def list_subscriptions(session: Reader, visible: Visible, paging: Paged) -> Page[Subscription]:
    """List the token's own subscriptions. An operator sees everyone's."""
    rows, cursor = paging.rows(session, visible, Key(SubscriptionRow.id))
    reasons = gone.reasons(session, (row[0] for row in rows))
    return Page(items=[Subscription.of(row[0], reasons.get(row[0].id)) for row in rows], next=cursor)


@router.get("/{subscription_id}")
def get_subscription(session: Reader, visible: Visible, subscription_id: RowId) -> Subscription:
    """Get one subscription."""
    row = _one(session, visible, subscription_id)
    return Subscription.of(row, gone.reasons(session, [row]).get(row.id))


@router.delete("/{subscription_id}", status_code=204, responses={409: {}})
def unsubscribe(context: Context, visible: Visible, subscription_id: RowId) -> None:
    """End a subscription. What was queued for it alone is not sent. A configured one gets 409."""
    with context.database.write() as session:
        row, settings = _one(session, visible, subscription_id), context.settings
        if addresses.entries_of(settings, row.subscriber):
            raise Conflict("this subscription is in the configuration; remove its [[subscription]] there")
        if row.subscriber.transport == "github" and settings.alerts.github_comments:
            raise Conflict("this subscription is in the configuration; empty alerts.github_comments there")
        subscriptions.remove(session, [row.id])


@router.get("/{subscription_id}/deliveries")
def list_deliveries(
    session: Reader, visible: Visible, subscription_id: RowId, paging: Paged
) -> Page[log.Delivery]:
    """List a subscription's deliveries, newest first."""
    query = log.caused_by([_one(session, visible, subscription_id).id])
    rows, cursor = paging.rows(session, query, Key(DeliveryRow.number, descending=True))
    return Page(items=[log.shown(row[0]) for row in rows], next=cursor)


@router.post("/{subscription_id}/test", status_code=202, responses={409: {}})
def send_test(context: Context, visible: Visible, subscription_id: RowId) -> log.Delivery:
    """Queue a test message, which is tried once. The delivery log shows how it went."""
    with context.database.write() as session:
        row = _one(session, visible, subscription_id)
        return log.shown(subscriptions.send_test(session, context.settings.site, row))


def _one(session: Session, visible: Select[SubscriptionRow], key: int) -> SubscriptionRow:
    row = session.scalar(visible.where(SubscriptionRow.id == key))
    if row is None:
        raise NotFound(f"this token has no subscription {key}")
    return row


def admit(
    request: Request, context: WebContext, token: str, wanted: Wanted
) -> tuple[SubscriptionRow, bool] | None:
    """Subscribe, and return the subscription and whether it is new. A visitor without a token gets None."""
    if not token and wanted.transport == "email" and wanted.topic != "quiet":
        subscriptions.sign_up(context.database, context.settings, wanted, client_of(request))
        return None
    owner = validate_token(context, token, "operator" if wanted.topic == "quiet" else "subscriptions")
    return subscriptions.subscribe(context.database, context.settings, wanted, owner)
