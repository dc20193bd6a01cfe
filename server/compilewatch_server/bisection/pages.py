"""A bisection's page, with its form that cancels it."""

from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse
from sqlalchemy.orm import Session
from starlette.datastructures import FormData

from compilewatch_common.errors import NotFound
from compilewatch_server.bisection.queries import load_bisection, load_change, probes
from compilewatch_server.results import requested
from compilewatch_server.web.dependencies import Context, Reader, RowId, reading, validate_token
from compilewatch_server.web.forms import FormRoute, FormText, returns_to
from compilewatch_server.web.middleware.problems import Refusal
from compilewatch_server.web.rendering import render

router = APIRouter(route_class=FormRoute)


@router.get("/bisections/{bisection_id}")
def bisection_page(request: Request, session: Reader, bisection_id: RowId) -> Response:
    return _bisection(request, session, bisection_id)


def _refused(request: Request, typed: FormData, problem: Refusal) -> Response:
    with reading(request) as session:
        number = request.path_params["bisection_id"]
        if not (number.isdecimal() and len(number) < 10):
            raise NotFound("there is no such bisection")
        return _bisection(request, session, int(number), problem, str(typed.get("token", "")))


@router.post("/bisections/{bisection_id}")
@returns_to(_refused)
def cancel_from_form(context: Context, bisection_id: RowId, token: FormText = "") -> Response:
    validate_token(context, token.strip(), "bisections")
    with context.database.write() as session:
        requested.cancel(session, bisection_id)
    context.wake.set()
    return RedirectResponse(f"/bisections/{bisection_id}", 303)


def _bisection(
    request: Request, session: Session, bisection_id: int, problem: Refusal | None = None, token: str = ""
) -> Response:
    found = load_bisection(session, bisection_id)
    change = load_change(session, found.change) if found.change else None
    shown: dict[str, Any] = {"bisection": found, "change": change, "probes": probes(session, found)}
    return render(request, "bisection", **shown, problem=problem, token=token)
