"""The page that turns a pasted report into a bug."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse
from starlette.datastructures import FormData

from compilewatch_server.catalog.importer import MAX_REPORT_BYTES
from compilewatch_server.dashboard.api.submissions import Submission, Submitted, submit
from compilewatch_server.web.dependencies import Context, validate_token
from compilewatch_server.web.forms import FormRoute, FormText, returns_to
from compilewatch_server.web.middleware.problems import Refusal
from compilewatch_server.web.rendering import render

router = APIRouter(route_class=FormRoute)


def _page(
    request: Request, typed: FormData, problem: Refusal | None = None, result: Submitted | None = None
) -> Response:
    return render(request, "add", typed=typed, limit=MAX_REPORT_BYTES, result=result, problem=problem)


@router.get("/add")
def add_page(request: Request) -> Response:
    return _page(request, FormData())


@router.post("/add")
@returns_to(_page, limits={"report": MAX_REPORT_BYTES}, unit="bytes")
def add_from_form(
    request: Request,
    context: Context,
    report: FormText = "",
    upstream: FormText = "",
    token: FormText = "",
    action: FormText = "preview",
) -> Response:
    validate_token(context, token.strip())
    text = report.replace("\r\n", "\n")
    result = submit(context, Submission(report=text, upstream=upstream.strip(), preview=action != "add"))
    if result.created:
        return RedirectResponse(f"/bugs/{result.id}" + ("?similar=1#cause" if result.similar else ""), 303)
    return _page(request, FormData(report=report, upstream=upstream, token=token), result=result)
