"""A bug's page, with its form that requests a bisection."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse
from starlette.datastructures import FormData

from compilewatch_server.results import requested
from compilewatch_server.web.context import WebContext
from compilewatch_server.web.dependencies import Context, Name, Reader, Site, check_token, site_of
from compilewatch_server.web.middleware.problems import Refusal
from compilewatch_server.web.pages.forms import FormRoute, FormText, returns_to
from compilewatch_server.web.queries.bug_view import bug_view
from compilewatch_server.web.queries.paging import PageNumber
from compilewatch_server.web.rendering.templates import render

router = APIRouter(route_class=FormRoute)


@router.get("/bugs/{bug_id}")
def bug_page(
    request: Request, session: Reader, site: Site, bug_id: str, revision: Name = "", page: PageNumber = 1
) -> Response:
    view = bug_view(session, site, bug_id, revision, page)
    return render(request, "bug", view=view, typed={}, problem=None)


def _refused(request: Request, typed: FormData, problem: Refusal) -> Response:
    context: WebContext = request.app.state.context
    with context.database.read() as session:
        view = bug_view(session, site_of(request, context), request.path_params["bug_id"])
    return render(request, "bug", problem.status, view=view, typed=typed, problem=problem)


@router.post("/bugs/{bug_id}")
@returns_to(_refused, limits={"good": 100, "bad": 100, "channel": 100})
def bisect_from_form(
    context: Context,
    bug_id: str,
    good: FormText = "",
    bad: FormText = "",
    channel: FormText = "",
    token: FormText = "",
) -> Response:
    check_token(context, token.strip(), "bisections")
    with context.database.write() as session:
        bisection_id = requested.request(session, bug_id, good, bad, channel or None).id
    context.wake.set()
    return RedirectResponse(f"/bisections/{bisection_id}", 303)
