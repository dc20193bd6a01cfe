"""A bug's page, with its form that requests a bisection."""

from typing import Annotated

from fastapi import APIRouter, Form, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from compilewatch_common.errors import CompilewatchError
from compilewatch_server.results import requested
from compilewatch_server.web.dependencies import Context, Name, Reader, Site, check_token
from compilewatch_server.web.pages.forms import FormText, refusal
from compilewatch_server.web.queries.bug_view import bug_view
from compilewatch_server.web.queries.paging import PageNumber
from compilewatch_server.web.rendering.templates import render

router = APIRouter()
Short = Annotated[str, Form(max_length=100)]
_NOTHING_TYPED = {"good": "", "bad": "", "channel": "", "token": ""}


@router.get("/bugs/{bug_id}")
def bug_page(
    request: Request, session: Reader, site: Site, bug_id: str, revision: Name = "", page: PageNumber = 1
) -> Response:
    view = bug_view(session, site, bug_id, revision, page)
    return render(request, "bug", view=view, typed=_NOTHING_TYPED, problem=None)


@router.post("/bugs/{bug_id}")
def bisect_from_form(
    request: Request,
    context: Context,
    site: Site,
    bug_id: str,
    good: Short = "",
    bad: Short = "",
    channel: Short = "",
    token: FormText = "",
) -> Response:
    try:
        check_token(context, token, "bisections")
        with context.database.write() as session:
            bisection_id = requested.request(session, bug_id, good, bad, channel or None).id
    except (HTTPException, CompilewatchError) as error:
        status, problem = refusal(error)
        with context.database.read() as session:
            view = bug_view(session, site, bug_id)
        typed = {"good": good, "bad": bad, "channel": channel, "token": token}
        return render(request, "bug", status, view=view, typed=typed, problem=problem)
    context.wake.set()
    return RedirectResponse(f"/bisections/{bisection_id}", 303)
