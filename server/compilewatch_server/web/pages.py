"""The server-rendered pages."""

from collections import Counter
from itertools import groupby
from typing import Annotated, Any, Literal, get_args

from fastapi import APIRouter, Form, HTTPException, Request, Response
from fastapi.responses import RedirectResponse
from fastapi.templating import Jinja2Templates
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from compilewatch_common.errors import CompilewatchError
from compilewatch_common.resources import WEB
from compilewatch_common.vocabulary import Status
from compilewatch_server import submissions
from compilewatch_server.web import api, charts, queries, schemas
from compilewatch_server.web.dependencies import Reader, TheService, check_token

router = APIRouter(include_in_schema=False)

Field = Annotated[str, Form()]


def _python(code: str) -> Markup:
    return Markup(highlight(code, PythonLexer(), HtmlFormatter(nowrap=True)))


_environment = Environment(
    loader=FileSystemLoader(WEB / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.filters.update(python=_python, finding=charts.finding, figure=charts.history_figure)
_templates = Jinja2Templates(env=_environment)


def render(request: Request, name: str, status_code: int = 200, **context: Any) -> Response:
    return _templates.TemplateResponse(request, f"{name}.html", context, status_code)


@router.get("/")
def front_page(
    request: Request, session: Reader, service: TheService, q: str = "", status: Status | Literal[""] = ""
) -> Response:
    matching = queries.bugs(session, queries.BugFilter(q=q))
    overview = queries.overview(session, service)
    channels = [channel.name for channel in overview.channels if channel.builds]
    # A channel with no builds yet makes every bug unknown, which tells nobody anything.
    statuses = {
        bug.id: {bug.status[c] for c in channels if c in bug.status} or {"unknown"} for bug in matching
    }
    counts = Counter(each for found in statuses.values() for each in found)
    order = ("failing", "flaky", "fixed", "never_reproduced", "unknown")
    shown = [bug for bug in matching if not status or status in statuses[bug.id]]
    return render(
        request,
        "front",
        overview=overview,
        channels=channels,
        bugs=sorted(shown, key=lambda bug: min(map(order.index, statuses[bug.id]))),
        total=len(matching),
        counts={each: counts[each] for each in get_args(Status)},
        q=q,
        status=status,
    )


@router.get("/bugs/{bug_id}")
def bug_page(
    request: Request, session: Reader, service: TheService, bug_id: str, revision: str | None = None
) -> Response:
    bug = queries.bug(session, bug_id, revision)
    items = queries.history(session, bug_id, revision=revision)
    return render(
        request,
        "bug",
        overview=queries.overview(session, service),
        bug=bug,
        revision=revision or bug.revision,
        histories={channel: list(group) for channel, group in groupby(items, lambda item: item.channel)},
    )


@router.get("/runs/{run_id}")
def run_page(request: Request, session: Reader, run_id: str) -> Response:
    return render(request, "run", run=queries.run(session, run_id))


@router.get("/add")
def add_page(request: Request) -> Response:
    return render(request, "add", report="", upstream="", token="", result=None, problem=None)


@router.post("/add")
def add_from_form(
    request: Request,
    service: TheService,
    report: Field = "",
    upstream: Field = "",
    token: Field = "",
    action: Field = "preview",
) -> Response:
    """The token travels in the form, not in a cookie, so another site cannot post on a user's behalf."""
    typed: dict[str, Any] = {"report": report, "upstream": upstream, "token": token}
    try:
        check_token(service, token)
        submission = schemas.Submission(report=report, upstream=upstream.strip(), preview=action != "add")
        result = api.submit(service, submission)
    except HTTPException as error:
        return render(request, "add", error.status_code, **typed, result=None, problem=error.detail)
    except CompilewatchError as error:
        return render(request, "add", 422, **typed, result=None, problem=str(error))
    if result.created:
        return RedirectResponse(f"/bugs/{result.id}", 303)
    return render(request, "add", **typed, result=result, problem=None)


@router.get("/candidates")
def candidates_page(request: Request, session: Reader, service: TheService) -> Response:
    return _candidates(request, session, service, token="")


@router.post("/candidates/{candidate_id}/{decision}")
def decide_from_form(
    request: Request,
    session: Reader,
    service: TheService,
    candidate_id: api.CandidateId,
    decision: Literal["approve", "reject"],
    token: Field = "",
) -> Response:
    check_token(service, token)
    submissions.decide(service, candidate_id, decision == "approve")
    return _candidates(request, session, service, token)


def _candidates(request: Request, session: Reader, service: TheService, token: str) -> Response:
    pending = queries.candidates(session, "pending")
    return render(
        request, "candidates", candidates=pending, search=service.settings.github.search, token=token
    )
