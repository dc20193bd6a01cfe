"""The page on which candidates from GitHub are approved or rejected."""

from typing import Literal

from fastapi import APIRouter, Request, Response
from sqlalchemy import select

from compilewatch_server.catalog import submissions
from compilewatch_server.db.models import CandidateRow
from compilewatch_server.web.context import WebContext
from compilewatch_server.web.dependencies import Context, RowId, check_token
from compilewatch_server.web.pages.forms import FormText
from compilewatch_server.web.queries.paging import PageNumber, pager
from compilewatch_server.web.rendering.templates import render
from compilewatch_server.web.schemas.bugs import Candidate

router = APIRouter()
_CANDIDATES_A_PAGE = 20


@router.get("/candidates")
def candidates_page(request: Request, context: Context, page: PageNumber = 1) -> Response:
    return _candidates(request, context, "", page)


@router.post("/candidates/{candidate_id}/{decision}")
def decide_from_form(
    request: Request,
    context: Context,
    candidate_id: RowId,
    decision: Literal["approve", "reject"],
    token: FormText = "",
    page: PageNumber = 1,
) -> Response:
    check_token(context, token)
    submissions.decide(context.catalog, candidate_id, decision == "approve")
    return _candidates(request, context, token, page)


def _candidates(request: Request, context: WebContext, token: str, page: int) -> Response:
    with context.database.read() as session:
        rows = session.scalars(select(CandidateRow).filter_by(state="pending").order_by(CandidateRow.id))
        pending = [Candidate.model_validate(row) for row in rows]
    paging, search = pager(page, len(pending), _CANDIDATES_A_PAGE), context.settings.github.search
    return render(
        request, "candidates", candidates=paging.of(pending), pager=paging, search=search, token=token
    )
