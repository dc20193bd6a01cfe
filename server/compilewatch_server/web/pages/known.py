"""The page "Is this known?"."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from sqlalchemy.orm import Session

from compilewatch_server.web.dependencies import Reader
from compilewatch_server.web.queries.known import MAX_CHARACTERS, known
from compilewatch_server.web.rendering.templates import render

router = APIRouter()


@router.get("/known")
def known_page(request: Request, session: Reader, text: str = "") -> Response:
    return _known(request, session, text)


@router.post("/known")
def known_from_form(request: Request, session: Reader, text: Annotated[str, Form()] = "") -> Response:
    return _known(request, session, text.replace("\r\n", "\n"))


def _known(request: Request, session: Session, text: str) -> Response:
    typed = {"text": text, "limit": MAX_CHARACTERS}
    if len(text) > MAX_CHARACTERS:
        problem = f"This has {len(text):,} characters, which is too many. Paste only the last traceback."
        return render(request, "known", 422, **typed, found=None, problem=problem)
    found = known(session, text) if text.strip() else None
    return render(request, "known", 200, **typed, found=found, problem=None)
