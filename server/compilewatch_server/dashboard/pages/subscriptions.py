"""Managing and ending subscriptions in a browser, by the secret link that stands in for a token.

Mail scanners follow every link, so a GET only ever shows a button.
"""

from typing import Any, Literal
from urllib.parse import quote

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse
from sqlalchemy.orm import Session
from starlette.datastructures import FormData

from compilewatch_common.errors import NotFound
from compilewatch_server.alerts import content, gone, links, log, subscriptions
from compilewatch_server.dashboard.queries.build_view import titles
from compilewatch_server.db.models.alerts import DeliveryRow, SubscriptionRow
from compilewatch_server.web.dependencies import Context, Reader, RowId
from compilewatch_server.web.forms import FormRoute, returns_to
from compilewatch_server.web.middleware.problems import Refusal
from compilewatch_server.web.rendering import render

router = APIRouter(route_class=FormRoute)

_GONE = "this link is cut short, or its subscription was ended"
_UNKNOWN_LINK = (
    "This link matches no subscription. It may have been cut short, so alerts may still be sent. "
    "Use the whole link from the newest alert."
)


def _manage_page(
    request: Request, session: Session, key: str, done: str = "", problem: Refusal | None = None
) -> Response:
    rows = links.managed(session, key)
    if not rows:
        raise NotFound(_GONE)
    tests = {row.id: log.caused_by([row.id]).where(DeliveryRow.type == "test") for row in rows}
    return _private(
        request,
        "manage",
        key=key,
        rows=rows,
        coverage={row.id: content.word("coverage", subscription=row) for row in rows},
        gone=gone.reasons(session, rows),
        titles=titles(session, {row.bug_id for row in rows if row.bug_id}),
        last_test={number: log.latest(session, query, 1) for number, query in tests.items()},
        deliveries=log.latest(session, log.caused_by([row.id for row in rows])),
        done=done,
        problem=problem,
        address=f"/subscriptions/{quote(key)}" if done or problem else None,  # A reload drops the banner.
    )


def _refused(request: Request, typed: FormData, problem: Refusal) -> Response:
    with request.app.state.context.database.read() as session:
        return _manage_page(request, session, request.path_params["key"], problem=problem)


@router.get("/subscriptions/{key}")
def manage_page(request: Request, session: Reader, key: str, done: str = "") -> Response:
    return _manage_page(request, session, key, done)


@router.post("/subscriptions/{key}/{number}/{action}")
@returns_to(_refused)
def manage(
    request: Request, context: Context, key: str, number: RowId, action: Literal["test", "remove"]
) -> Response:
    with context.database.write() as session:
        rows = {row.id: row for row in links.managed(session, key)}
        # The second click of a double click on Unsubscribe finds it gone, and is answered as the first was.
        is_repeat = action == "remove" and session.get(SubscriptionRow, number) is None
        if number not in rows and not is_repeat:
            raise NotFound("that subscription has ended already")
        if action == "test":
            subscriptions.send_test(session, context.settings.site, rows[number])
            return RedirectResponse(f"/subscriptions/{key}#subscription-{number}", 303)
        if rows.pop(number, None):
            subscriptions.remove(session, [number])
        if rows:
            return RedirectResponse(f"/subscriptions/{key}?done=remove", 303)
        return _ended(request, key, links.reach(session, key).others)


@router.get("/unsubscribe/{key}")
def unsubscribe_page(request: Request, session: Reader, key: str) -> Response:
    try:
        rows, others = links.reach(session, key)
    except NotFound:
        return say(request, "Nothing was stopped", _UNKNOWN_LINK, status=404)
    if not rows:
        return _ended(request, key, others)
    what = f"alerts about {content.word('coverage', subscription=rows[0])}" if others else "all alerts"
    return say(request, "Unsubscribe", f"Stop {what} to {rows[0].subscriber.target}?", "Unsubscribe")


@router.post("/unsubscribe/{key}")
def unsubscribe(request: Request, context: Context, key: str) -> Response:
    """End what the link covers. By RFC 8058 a mail provider posts here, and must not be redirected."""
    with context.database.write() as session:
        try:
            rows, others = links.reach(session, key)
        except NotFound:
            return say(request, "Nothing was stopped", _UNKNOWN_LINK, status=404)
        subscriptions.remove(session, [row.id for row in rows])
    return _ended(request, key, others)


def _ended(request: Request, key: str, others: int) -> Response:
    title, text = "Unsubscribed", "No more alerts will be sent."
    if others:
        rest = "1 other subscription" if others == 1 else f"{others} other subscriptions"
        title = "This subscription has ended"
        text = f"The same receiver still gets alerts through {rest}, which this link cannot end."
    return _private(
        request, "message", title=title, text=text, button="", address=f"/unsubscribe/{quote(key)}"
    )


def say(request: Request, title: str, text: str, button: str = "", status: int = 200) -> Response:
    """Answer with a short message, and perhaps a button that posts to the same address."""
    return _private(request, "message", status, title=title, text=text, button=button)


def _private(request: Request, name: str, status: int = 200, **context: Any) -> Response:
    response = render(request, f"alerts/{name}", status, **context)
    response.headers.update({"Cache-Control": "no-store", "X-Robots-Tag": "noindex"})
    return response
