"""The page on which a token lets a browser read private suites."""

import re
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse
from starlette.datastructures import FormData

from compilewatch_server.store import tokens
from compilewatch_server.store.privacy import viewer_of
from compilewatch_server.web.dependencies import READING_COOKIE, Context, Site, reading, validate_token
from compilewatch_server.web.forms import FormRoute, FormText, returns_to
from compilewatch_server.web.middleware.problems import Refusal
from compilewatch_server.web.rendering import render

router = APIRouter(route_class=FormRoute)

_KEPT_DAYS = 30
_OWN_PAGE = re.compile(r"/(?![/\\])[!-~]*")


def _page(request: Request, typed: FormData, problem: Refusal | None = None) -> Response:
    with reading(request) as session:
        shown = {"is_unlocked": viewer_of(session).is_trusted, "days": _KEPT_DAYS}
    return render(request, "unlock", typed=typed, problem=problem, **shown)


@router.get("/unlock")
def unlock_page(request: Request, to: Annotated[str, Query(max_length=2000)] = "") -> Response:
    return _page(request, FormData(to=to))


@router.post("/unlock")
@returns_to(_page)
def unlock(context: Context, site: Site, token: FormText = "", to: FormText = "") -> Response:
    """Give the browser a key that reads what the token may, and go back to the page `to`."""
    validate_token(context, token.strip(), None)
    response = RedirectResponse(to if _OWN_PAGE.fullmatch(to) else "/suites", 303)
    key, seconds = tokens.reading_key(token), _KEPT_DAYS * 86_400
    response.set_cookie(READING_COOKIE, key, seconds, secure=site.startswith("https:"), httponly=True)
    return response


@router.post("/lock")
def lock() -> Response:
    response = RedirectResponse("/unlock", 303)
    response.delete_cookie(READING_COOKIE)
    return response
