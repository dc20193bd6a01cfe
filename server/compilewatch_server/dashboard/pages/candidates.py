"""The page on which candidates from GitHub are approved or rejected, and where that is undone."""

from typing import get_args
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response
from sqlalchemy import func, select
from starlette.datastructures import FormData

from compilewatch_server.catalog import github_sync
from compilewatch_server.catalog.candidates import CandidateState, Decision, decide
from compilewatch_server.dashboard.queries.candidates import described
from compilewatch_server.db.models import CandidateRow, ProblemRow
from compilewatch_server.web.context import WebContext
from compilewatch_server.web.dependencies import Context, RowId, validate_token
from compilewatch_server.web.forms import FormRoute, FormText, returns_to
from compilewatch_server.web.middleware.problems import Refusal
from compilewatch_server.web.paging import PageNumber, pager
from compilewatch_server.web.rendering import render

router = APIRouter(route_class=FormRoute)
_CANDIDATES_A_PAGE = 20


def _refused(request: Request, typed: FormData, problem: Refusal) -> Response:
    asked, page = request.query_params.get("state"), request.query_params.get("page", "")[:9]
    state = next((each for each in get_args(CandidateState) if each == asked), "pending")
    number = max(1, int(page)) if page.isdecimal() else 1
    return _page(request, state, number, str(typed.get("token", "")), problem=problem)


@router.get("/candidates")
def candidates_page(request: Request, state: CandidateState = "pending", page: PageNumber = 1) -> Response:
    return _page(request, state, page)


@router.post("/candidates/{candidate_id}/{decision}")
@returns_to(_refused)
def decide_from_form(
    request: Request,
    context: Context,
    candidate_id: RowId,
    decision: Decision,
    token: FormText = "",
    state: CandidateState = "pending",
    seen: CandidateState | None = None,
    page: PageNumber = 1,
) -> Response:
    """Decide, and show the list `state` again. `seen` is the candidate's state, if not that of the list."""
    validate_token(context, token.strip())
    return _page(request, state, page, token, decide(context.catalog, candidate_id, decision, seen or state))


def _page(
    request: Request,
    state: str,
    page: int,
    token: str = "",
    decided: CandidateRow | None = None,
    problem: Refusal | None = None,
) -> Response:
    context: WebContext = request.app.state.context
    with context.database.read() as session:
        counting = select(CandidateRow.state, func.count()).group_by(CandidateRow.state)
        counts = dict(session.execute(counting).all())
        paging = pager(page, counts.get(state, 0), _CANDIDATES_A_PAGE)
        order = CandidateRow.id if state == "pending" else CandidateRow.id.desc()
        query = select(CandidateRow).filter_by(state=state).order_by(order)
        candidates = described(session, session.scalars(query.offset(paging.offset).limit(paging.size)).all())
        failures = session.scalars(select(ProblemRow.cause).filter_by(kind=github_sync.PROBLEM)).all()
    place = urlencode({"state": state, "page": paging.page})
    return render(
        request,
        "candidates",
        candidates=candidates,
        counts=counts,
        pager=paging,
        state=state,
        search=context.settings.github.search,
        failures=failures,
        token=token,
        decided=decided,
        problem=problem,
        place=place,
        address=f"/candidates?{place}" if request.method == "POST" else None,
    )
