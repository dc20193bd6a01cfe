"""The page "Is this known?"."""

from fastapi import APIRouter, Request, Response
from starlette.datastructures import FormData

from compilewatch_server.dashboard.queries.known import MAX_CHARACTERS, Known, known
from compilewatch_server.web.dependencies import Reader
from compilewatch_server.web.forms import FormRoute, FormText, returns_to
from compilewatch_server.web.middleware.problems import Refusal
from compilewatch_server.web.rendering import render

router = APIRouter(route_class=FormRoute)


def _page(request: Request, text: str, found: Known | None, problem: Refusal | None = None) -> Response:
    status = problem.status if problem else 200
    return render(request, "known", status, text=text, limit=MAX_CHARACTERS, found=found, problem=problem)


def _refused(request: Request, typed: FormData, problem: Refusal) -> Response:
    return _page(request, str(typed.get("text", "")), None, problem)


@router.get("/known")
def known_page(request: Request, session: Reader, text: str = "") -> Response:
    return _page(request, text, known(session, text[:MAX_CHARACTERS]) if text.strip() else None)


@router.post("/known")
@returns_to(_refused, limits={"text": MAX_CHARACTERS})
def known_from_form(request: Request, session: Reader, text: FormText = "") -> Response:
    return known_page(request, session, text.replace("\r\n", "\n"))
