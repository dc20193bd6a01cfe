"""The page that takes a script or a patch to check, and each check's own page."""

import re

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse
from starlette.datastructures import FormData

from compilewatch_common.bugs import MAX_SCRIPT_BYTES
from compilewatch_common.patch_effects import HEADINGS
from compilewatch_common.patches import MAX_PATCH_BYTES
from compilewatch_server.catalog import submissions
from compilewatch_server.checks.api import cancel_check, submit_check
from compilewatch_server.checks.queries import as_own_check, get_check, load_check, select_unfinished
from compilewatch_server.checks.schemas import CheckRequest, OwnCheck
from compilewatch_server.checks.submissions import draft_from_check
from compilewatch_server.store.activity import work
from compilewatch_server.web.dependencies import Context, owner_for, reading, site_of, validate_token
from compilewatch_server.web.forms import FormRoute, FormText, returns_to
from compilewatch_server.web.middleware.problems import Refusal
from compilewatch_server.web.rendering import render

router = APIRouter(route_class=FormRoute)
_LONGEST_TITLE = 200


def _form(request: Request, typed: FormData, problem: Refusal | None = None) -> Response:
    days = request.app.state.context.settings.checks.keep_days
    return render(request, "check_form", typed=typed, problem=problem, days=days)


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
    name = validate_token(context, token.strip())
    named = re.findall(r"(?:issue +)?[^\s,;]+", bugs, re.IGNORECASE)
    asked = CheckRequest.model_validate(
        {"script": script, "bugs": named, "patch": patch, "torch": torch, "device": device}
    )
    return RedirectResponse(f"/checks/{submit_check(context, name, asked)}", 303)


def _list(
    request: Request, typed: FormData, problem: Refusal | None = None, checks: list[OwnCheck] | None = None
) -> Response:
    cancelled = not problem and typed.get("cancel")
    return render(request, "check_list", typed=typed, problem=problem, checks=checks, cancelled=cancelled)


@router.get("/checks/list")
def list_form(request: Request) -> Response:
    return _list(request, FormData())


@router.post("/checks/list")
@returns_to(_list)
def list_from_form(
    request: Request, context: Context, token: FormText = "", cancel: FormText = ""
) -> Response:
    """List a token's unfinished checks, after cancelling the one whose id is `cancel`."""
    if cancel:
        cancel_check(context, token.strip(), cancel)
    with context.database.read() as session:
        rows = session.execute(select_unfinished(owner_for(context, token.strip(), "bugs")))
        return _list(request, FormData(token=token, cancel=cancel), checks=list(map(as_own_check, rows)))


def _page(request: Request, typed: FormData, problem: Refusal | None = None) -> Response:
    context = request.app.state.context
    with reading(request) as session:
        check = load_check(session, site_of(request, context), request.path_params["check_id"])
        doing = work(session)
    return render(request, "check", check=check, work=doing, headings=HEADINGS, typed=typed, problem=problem)


@router.get("/checks/{check_id}")
def check_page(request: Request) -> Response:
    return _page(request, FormData())


@router.post("/checks/{check_id}")
@returns_to(_page, limits={"title": _LONGEST_TITLE})
def add_or_cancel(
    context: Context, check_id: str, token: FormText = "", title: FormText = "", action: FormText = "add"
) -> Response:
    if action == "cancel":
        cancel_check(context, token.strip(), check_id)
        return RedirectResponse(f"/checks/{check_id}", 303)
    validate_token(context, token.strip())
    with context.database.read() as session:
        draft = draft_from_check(session, get_check(session, check_id), " ".join(title.split()))
    saved, _ = submissions.submit(context.catalog, draft, preview=False)
    return RedirectResponse(f"/bugs/{saved.bug.id}", 303)
