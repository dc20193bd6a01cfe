"""The page that turns a pasted report into a bug."""

from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from compilewatch_common.errors import CompilewatchError
from compilewatch_server.web.api.submissions import submit
from compilewatch_server.web.dependencies import Context, check_token
from compilewatch_server.web.pages.forms import FormText, refusal
from compilewatch_server.web.rendering.templates import render
from compilewatch_server.web.schemas.bugs import Submission

router = APIRouter()


@router.get("/add")
def add_page(request: Request) -> Response:
    return render(request, "add", report="", upstream="", token="", result=None, problem=None)


@router.post("/add")
def add_from_form(
    request: Request,
    context: Context,
    report: FormText = "",
    upstream: FormText = "",
    token: FormText = "",
    action: FormText = "preview",
) -> Response:
    typed: dict[str, Any] = {"report": report, "upstream": upstream, "token": token}
    try:
        check_token(context, token)
        submission = Submission(report=report, upstream=upstream.strip(), preview=action != "add")
        result = submit(context, submission)
    except (HTTPException, CompilewatchError) as error:
        status, problem = refusal(error)
        return render(request, "add", status, **typed, result=None, problem=problem)
    if result.created:
        return RedirectResponse(f"/bugs/{result.id}", 303)
    return render(request, "add", **typed, result=result, problem=None)
