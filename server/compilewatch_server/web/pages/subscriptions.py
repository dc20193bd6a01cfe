"""Subscribing, confirming, managing and unsubscribing in a browser.

Mail scanners follow every link, so a GET only ever shows a button.
"""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Form, HTTPException, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import BaseModel, ValidationError
from sqlalchemy import select

from compilewatch_common.errors import CompilewatchError, Conflict, NotFound
from compilewatch_server.alerts import content, log, subscriptions
from compilewatch_server.db.models import ChannelRow
from compilewatch_server.db.models.alerts import SubscriptionRow
from compilewatch_server.web.api.subscriptions import CHECK_YOUR_MAIL, admit, limited
from compilewatch_server.web.context import WebContext
from compilewatch_server.web.dependencies import Context, Reader
from compilewatch_server.web.rendering.templates import render

router = APIRouter()

_GONE = "this link has expired, or the subscription was ended"


class Typed(BaseModel):
    """The form as it was filled in, to be shown again if it is refused."""

    transport: str = "email"
    target: str = ""
    topic: str = "changes"
    bug: str = ""
    label: str = ""
    channel: str = ""
    types: list[str] = []
    token: str = ""


@router.get("/subscribe")
def subscribe_page(
    request: Request,
    context: Context,
    bug: str = "",
    label: str = "",
    channel: str = "",
    topic: str = "changes",
) -> Response:
    return _form(request, context, Typed(bug=bug, label=label, channel=channel, topic=topic))


@router.post("/subscribe")
def subscribe_from_form(request: Request, context: Context, typed: Annotated[Typed, Form()]) -> Response:
    given = {name: value for name, value in typed.model_dump(exclude={"token"}).items() if value}
    try:
        admitted = admit(request, context, typed.token.strip(), subscriptions.Wanted.model_validate(given))
    except ValidationError as error:
        first = error.errors()[0]
        return _form(request, context, typed, 422, f"{first['loc'][0]}: {first['msg']}")
    except HTTPException as error:
        return _form(request, context, typed, error.status_code, error.detail)
    except CompilewatchError as error:
        return _form(request, context, typed, 409 if isinstance(error, Conflict) else 422, str(error))
    if admitted is None or admitted[0].state == "unconfirmed":
        return _say(request, "Check your mail", CHECK_YOUR_MAIL, status=202)
    if typed.transport == "email":
        return _say(
            request, "Subscribed", "This address has confirmed this token before, so it need not again."
        )
    return RedirectResponse(f"/subscriptions/{admitted[0].key}?done=subscribed", 303)


@router.get("/confirm/{key}")
def confirm_page(request: Request, session: Reader, key: str) -> Response:
    row = subscriptions.awaiting(session, key)
    text = f"Tell {row.subscriber.target} about {_coverage(row)}?"
    return _say(request, "Confirm your subscription", text, button="Confirm")


@router.post("/confirm/{key}")
def confirm(context: Context, key: str) -> Response:
    with context.database.write() as session:
        row = subscriptions.awaiting(session, key)
        row.state = "active"
    return RedirectResponse(f"/subscriptions/{row.subscriber.key}?done=subscribed", 303)


@router.get("/subscriptions/{key}")
def manage_page(request: Request, session: Reader, key: str, done: str = "") -> Response:
    rows = subscriptions.managed(session, key)
    if not rows:
        raise NotFound(_GONE)
    deliveries = log.latest(session, log.caused_by([row.id for row in rows]))
    return _private(
        request, "manage", key=key, rows=rows, coverage=_coverage, deliveries=deliveries, done=done
    )


@router.post("/subscriptions/{key}/{number}/{action}")
def manage(
    request: Request, context: Context, key: str, number: int, action: Literal["test", "remove"]
) -> Response:
    with limited(), context.database.write() as session:
        rows = {row.id: row for row in subscriptions.managed(session, key)}
        if number not in rows:
            raise NotFound(_GONE)
        if action == "test":
            subscriptions.send_test(session, context.settings.site, rows[number])
        else:
            subscriptions.remove(session, [rows.pop(number).id])
    return RedirectResponse(f"/subscriptions/{key}?done={action}", 303) if rows else _unsubscribed(request)


@router.get("/unsubscribe/{key}")
def unsubscribe_page(request: Request, session: Reader, key: str) -> Response:
    rows = subscriptions.managed(session, key)
    if not rows:
        return _unsubscribed(request)
    return _say(
        request, "Unsubscribe", f"Stop all alerts to {rows[0].subscriber.target}?", button="Unsubscribe"
    )


@router.post("/unsubscribe/{key}")
def unsubscribe(request: Request, context: Context, key: str) -> Response:
    """End the link's subscriptions. By RFC 8058 this takes no cookie, and must not redirect."""
    with context.database.write() as session:
        subscriptions.remove(session, [row.id for row in subscriptions.managed(session, key)])
    return _unsubscribed(request)


def _form(
    request: Request, context: WebContext, typed: Typed, status: int = 200, problem: str = ""
) -> Response:
    with context.database.read() as session:
        channels = session.scalars(select(ChannelRow.name).order_by(ChannelRow.name)).all()
        choices = {"labels": subscriptions.labels(session), "channels": channels}
    return render(request, "alerts/new", status, typed=typed, problem=problem, **choices)


def _coverage(row: SubscriptionRow) -> str:
    return content.word("coverage", subscription=row)


def _unsubscribed(request: Request) -> Response:
    return _say(request, "Unsubscribed", "No more alerts will be sent.")


def _say(request: Request, title: str, text: str, button: str = "", status: int = 200) -> Response:
    return _private(request, "message", status, title=title, text=text, button=button)


def _private(request: Request, name: str, status: int = 200, **context: Any) -> Response:
    response = render(request, f"alerts/{name}", status, **context)
    response.headers.update({"Cache-Control": "no-store", "X-Robots-Tag": "noindex"})
    return response
