"""Subscribing in a browser, and confirming an address.

Mail scanners follow every link, so a GET only ever shows a button.
"""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import BaseModel
from starlette.datastructures import FormData

from compilewatch_common.errors import CompilewatchError
from compilewatch_server.alerts import content, coverage, subscriptions
from compilewatch_server.dashboard.api.subscriptions import CHECK_YOUR_MAIL, admit
from compilewatch_server.dashboard.pages.subscriptions import say
from compilewatch_server.store.known_builds import known_builds
from compilewatch_server.web.dependencies import Context, Reader
from compilewatch_server.web.forms import FormRoute, returns_to
from compilewatch_server.web.middleware.problems import Refusal
from compilewatch_server.web.rendering import render

router = APIRouter(route_class=FormRoute)


class Typed(BaseModel):
    """The form as it was filled in."""

    transport: str = "email"
    target: str = ""
    topic: str = "changes"
    bug: str = ""
    label: str = ""
    channel: str = ""
    types: list[str] = []
    token: str = ""


def _form(request: Request, typed: Typed, problem: Refusal | None = None) -> Response:
    with request.app.state.context.database.read() as session:
        labels, channels = coverage.labels(session), list(known_builds(session))
    return render(request, "alerts/new", typed=typed, problem=problem, labels=labels, channels=channels)


def _refused(request: Request, typed: FormData, problem: Refusal) -> Response:
    return _form(request, Typed.model_validate({**typed, "types": typed.getlist("types")}), problem)


@router.get("/subscribe")
def subscribe_page(
    request: Request, bug: str = "", label: str = "", channel: str = "", topic: str = "changes"
) -> Response:
    return _form(request, Typed(bug=bug, label=label, channel=channel, topic=topic))


@router.post("/subscribe")
@returns_to(_refused)
def subscribe_from_form(request: Request, context: Context, typed: Annotated[Typed, Form()]) -> Response:
    if typed.transport == "email" and "://" in typed.target:
        raise CompilewatchError("that is a URL, so choose a webhook or chat under “Send by”")
    fields = typed.model_dump(exclude={"token"}) | {"bug": typed.bug.strip()}
    wanted = coverage.Wanted.model_validate({name: value for name, value in fields.items() if value})
    admitted = admit(request, context, typed.token.strip(), wanted)
    if admitted is None or admitted[0].state == "unconfirmed":
        return say(request, "Check your mail", CHECK_YOUR_MAIL, status=202)
    if typed.transport == "email":
        return say(
            request, "Subscribed", "This address has confirmed this token before, so it need not again."
        )
    return RedirectResponse(f"/subscriptions/{admitted[0].key}?done=subscribed", 303)


@router.get("/confirm/{key}")
def confirm_page(request: Request, session: Reader, key: str) -> Response:
    row = subscriptions.awaiting(session, key)
    about = content.word("coverage", subscription=row)
    if row.state == "active":
        text = f"{row.subscriber.target} is told about {about}."
        return say(request, "Already confirmed", text, button="See your subscriptions")
    return say(
        request, "Confirm your subscription", f"Tell {row.subscriber.target} about {about}?", "Confirm"
    )


@router.post("/confirm/{key}")
def confirm(context: Context, key: str) -> Response:
    with context.database.write() as session:
        row = subscriptions.confirm(session, key)
    return RedirectResponse(f"/subscriptions/{row.subscriber.key}?done=subscribed", 303)
