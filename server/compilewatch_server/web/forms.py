"""The pages whose forms write. A token travels in the form, not in a cookie, so no other site can post."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Form, HTTPException, Request, Response
from fastapi.responses import RedirectResponse
from sqlalchemy.orm import Session

from compilewatch_common.errors import CompilewatchError
from compilewatch_server.catalog import submissions
from compilewatch_server.results import requested
from compilewatch_server.web import api, queries, schemas
from compilewatch_server.web.context import WebContext
from compilewatch_server.web.dependencies import Context, Reader, RowId, check_token
from compilewatch_server.web.rendering import render
from compilewatch_server.web.views.bisection import probes
from compilewatch_server.web.views.bug import get_bug_overview
from compilewatch_server.web.views.common import Name, PageNumber, Site, pager

router = APIRouter()

Field = Annotated[str, Form()]
Short = Annotated[str, Form(max_length=100)]
_CANDIDATES_A_PAGE = 20
_NOTHING_TYPED = {"good": "", "bad": "", "channel": "", "token": ""}


def _refusal(error: HTTPException | CompilewatchError) -> tuple[int, str]:
    return (error.status_code, error.detail) if isinstance(error, HTTPException) else (422, str(error))


@router.get("/bugs/{bug_id}")
def bug_page(
    request: Request, session: Reader, site: Site, bug_id: str, revision: Name = "", page: PageNumber = 1
) -> Response:
    view = get_bug_overview(session, site, bug_id, revision, page)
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
    token: Field = "",
) -> Response:
    try:
        check_token(context, token, "bisections")
        with context.database.write() as session:
            bisection_id = requested.request(session, bug_id, good, bad, channel or None).id
    except (HTTPException, CompilewatchError) as error:
        status, problem = _refusal(error)
        with context.database.read() as session:
            view = get_bug_overview(session, site, bug_id)
        typed = {"good": good, "bad": bad, "channel": channel, "token": token}
        return render(request, "bug", status, view=view, typed=typed, problem=problem)
    context.wake.set()
    return RedirectResponse(f"/bisections/{bisection_id}", 303)


@router.get("/bisections/{bisection_id}")
def bisection_page(request: Request, session: Reader, bisection_id: RowId) -> Response:
    return _bisection(request, session, bisection_id)


@router.post("/bisections/{bisection_id}")
def cancel_from_form(request: Request, context: Context, bisection_id: RowId, token: Field = "") -> Response:
    try:
        check_token(context, token, "bisections")
        with context.database.write() as session:
            requested.cancel(session, bisection_id)
    except (HTTPException, CompilewatchError) as error:
        with context.database.read() as session:
            return _bisection(request, session, bisection_id, *_refusal(error))
    context.wake.set()
    return RedirectResponse(f"/bisections/{bisection_id}", 303)


def _bisection(
    request: Request, session: Session, bisection_id: int, status: int = 200, problem: str | None = None
) -> Response:
    found = queries.bisection(session, bisection_id)
    change = queries.change(session, found.change) if found.change else None
    tried = probes(session, found)
    return render(request, "bisection", status, bisection=found, change=change, probes=tried, problem=problem)


@router.get("/add")
def add_page(request: Request) -> Response:
    return render(request, "add", report="", upstream="", token="", result=None, problem=None)


@router.post("/add")
def add_from_form(
    request: Request,
    context: Context,
    report: Field = "",
    upstream: Field = "",
    token: Field = "",
    action: Field = "preview",
) -> Response:
    typed: dict[str, Any] = {"report": report, "upstream": upstream, "token": token}
    try:
        check_token(context, token)
        submission = schemas.Submission(report=report, upstream=upstream.strip(), preview=action != "add")
        result = api.submit(context, submission)
    except (HTTPException, CompilewatchError) as error:
        status, problem = _refusal(error)
        return render(request, "add", status, **typed, result=None, problem=problem)
    if result.created:
        return RedirectResponse(f"/bugs/{result.id}", 303)
    return render(request, "add", **typed, result=result, problem=None)


@router.get("/candidates")
def candidates_page(request: Request, context: Context, page: PageNumber = 1) -> Response:
    return _candidates(request, context, "", page)


@router.post("/candidates/{candidate_id}/{decision}")
def decide_from_form(
    request: Request,
    context: Context,
    candidate_id: RowId,
    decision: Literal["approve", "reject"],
    token: Field = "",
    page: PageNumber = 1,
) -> Response:
    check_token(context, token)
    submissions.decide(context.catalog, candidate_id, decision == "approve")
    return _candidates(request, context, token, page)


def _candidates(request: Request, context: WebContext, token: str, page: int) -> Response:
    with context.database.read() as session:
        pending = queries.candidates(session, "pending")
    paging, search = pager(page, len(pending), _CANDIDATES_A_PAGE), context.settings.github.search
    return render(
        request, "candidates", candidates=paging.of(pending), pager=paging, search=search, token=token
    )
