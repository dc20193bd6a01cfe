"""The page that takes a script or a patch to check, and each check's own page."""

import re

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse
from starlette.datastructures import FormData

from compilewatch_common.bugs import MAX_SCRIPT_BYTES
from compilewatch_common.errors import Conflict
from compilewatch_common.patches import MAX_PATCH_BYTES
from compilewatch_server.analysis.patch_effects import HEADINGS
from compilewatch_server.web.api.checks import submit_check
from compilewatch_server.web.api.submissions import submit
from compilewatch_server.web.dependencies import Context, check_token, site_of
from compilewatch_server.web.middleware.problems import Refusal
from compilewatch_server.web.pages.forms import FormRoute, FormText, returns_to
from compilewatch_server.web.queries.builds import work
from compilewatch_server.web.queries.checks import get_check, load_check
from compilewatch_server.web.rendering.templates import render
from compilewatch_server.web.schemas.checks import CheckRequest
from compilewatch_server.web.schemas.submissions import Submission

router = APIRouter(route_class=FormRoute)


def _form(request: Request, typed: FormData, problem: Refusal | None = None) -> Response:
    days = request.app.state.context.settings.checks.keep_days
    return render(
        request, "check_form", problem.status if problem else 200, typed=typed, problem=problem, days=days
    )


@router.get("/checks")
def check_form(request: Request) -> Response:
    return _form(request, FormData())


@router.post("/checks")
@returns_to(_form, limits={"script": MAX_SCRIPT_BYTES, "patch": MAX_PATCH_BYTES}, unit="bytes")
def check_from_form(
    context: Context,
    script: FormText = "",
    bugs: FormText = "",
    patch: FormText = "",
    torch: FormText = "",
    device: FormText = "cpu",
    token: FormText = "",
) -> Response:
    name = check_token(context, token.strip())
    named = re.findall(r"(?:issue +)?[^\s,;]+", bugs, re.IGNORECASE)
    asked = CheckRequest.model_validate(
        {"script": script, "bugs": named, "patch": patch, "torch": torch, "device": device}
    )
    return RedirectResponse(f"/checks/{submit_check(context, name, asked)}", 303)


def _page(request: Request, typed: FormData, problem: Refusal | None = None) -> Response:
    context = request.app.state.context
    with context.database.read() as session:
        check, doing = (
            load_check(session, site_of(request, context), request.path_params["check_id"]),
            work(session),
        )
    shown = {"check": check, "work": doing, "headings": HEADINGS, "typed": typed, "problem": problem}
    return render(request, "check", problem.status if problem else 200, **shown)


@router.get("/checks/{check_id}")
def check_page(request: Request) -> Response:
    return _page(request, FormData())


@router.post("/checks/{check_id}")
@returns_to(_page)
def add_checked_script(context: Context, check_id: str, token: FormText = "") -> Response:
    check_token(context, token.strip())
    with context.database.read() as session:
        row = get_check(session, check_id)
    if row.script is None:
        raise Conflict("this check has no script of its own")
    added = submit(context, Submission(report=row.script, files=row.files))
    return RedirectResponse(f"/bugs/{added.id}", 303)
