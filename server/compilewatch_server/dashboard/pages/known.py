"""The page "Is this known?"."""

from fastapi import APIRouter, Request, Response
from starlette.datastructures import FormData

from compilewatch_server.dashboard.queries.known import MAX_CHARACTERS, Known, known
from compilewatch_server.web.dependencies import Reader
from compilewatch_server.web.forms import FormRoute, FormText, returns_to
from compilewatch_server.web.middleware.problems import Refusal
from compilewatch_server.web.rendering import render

router = APIRouter(route_class=FormRoute)


def _page(request: Request, typed: FormData, problem: Refusal | None, found: Known | None = None) -> Response:
    text = str(typed.get("text", ""))
    return render(request, "known", text=text, limit=MAX_CHARACTERS, found=found, problem=problem)


@router.get("/known")
def known_page(request: Request, session: Reader, text: str = "") -> Response:
    found = known(session, text[:MAX_CHARACTERS]) if text.strip() else None
    return _page(request, FormData(text=text), None, found)


@router.post("/known")
@returns_to(_page, limits={"text": MAX_CHARACTERS})
def known_from_form(request: Request, session: Reader, text: FormText = "") -> Response:
    return known_page(request, session, text.replace("\r\n", "\n"))
