"""A bisection's page, with its form that cancels it."""

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import RedirectResponse
from sqlalchemy.orm import Session

from compilewatch_common.errors import CompilewatchError
from compilewatch_server.results import requested
from compilewatch_server.web.dependencies import Context, Reader, RowId, check_token
from compilewatch_server.web.pages.forms import FormText, refusal
from compilewatch_server.web.queries.changes import load_bisection, load_change
from compilewatch_server.web.queries.probes import probes
from compilewatch_server.web.rendering.templates import render

router = APIRouter()


@router.get("/bisections/{bisection_id}")
def bisection_page(request: Request, session: Reader, bisection_id: RowId) -> Response:
    return _bisection(request, session, bisection_id)


@router.post("/bisections/{bisection_id}")
def cancel_from_form(
    request: Request, context: Context, bisection_id: RowId, token: FormText = ""
) -> Response:
    try:
        check_token(context, token, "bisections")
        with context.database.write() as session:
            requested.cancel(session, bisection_id)
    except (HTTPException, CompilewatchError) as error:
        with context.database.read() as session:
            return _bisection(request, session, bisection_id, *refusal(error))
    context.wake.set()
    return RedirectResponse(f"/bisections/{bisection_id}", 303)


def _bisection(
    request: Request, session: Session, bisection_id: int, status: int = 200, problem: str | None = None
) -> Response:
    found = load_bisection(session, bisection_id)
    change = load_change(session, found.change) if found.change else None
    tried = probes(session, found)
    return render(request, "bisection", status, bisection=found, change=change, probes=tried, problem=problem)
