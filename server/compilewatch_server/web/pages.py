"""The server-rendered pages. Their data comes from `views`, and those that write are in `forms`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, TypeVar

from fastapi import APIRouter, Depends, Form, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import TypeAdapter, ValidationError
from sqlalchemy.orm import Session

from compilewatch_common.errors import CompilewatchError, NotFound
from compilewatch_common.vocabulary import Mark
from compilewatch_server.alerts.content import reproduce
from compilewatch_server.db.models import ChannelRow, PointRow, RunRow
from compilewatch_server.store.freshness import load_series
from compilewatch_server.web import forms, queries
from compilewatch_server.web.dependencies import Context, Reader
from compilewatch_server.web.rendering import render
from compilewatch_server.web.views import build, compare, front, grid, known, news, operations, triage
from compilewatch_server.web.views.common import PageNumber, Site, by_interest
from compilewatch_server.web.views.triage_rules import ListName

__all__ = ["render", "router"]

router = APIRouter(include_in_schema=False)
router.include_router(forms.router)

T = TypeVar("T")
_VERSIONS_SUGGESTED = 40


def _filled(shape: type[T], **defaults: str) -> Callable[[Request], T]:
    """Reads the query as the API does, less the empty values that a form sends for choices left open."""
    adapter = TypeAdapter(shape)

    def read(request: Request) -> T:
        try:
            return adapter.validate_python(defaults | {k: v for k, v in request.query_params.items() if v})
        except ValidationError as error:
            raise RequestValidationError(error.errors()) from error

    return read


@router.get("/")
def front_page(
    request: Request,
    session: Reader,
    context: Context,
    wanted: Annotated[grid.GridQuery, Depends(_filled(grid.GridQuery))],
) -> Response:
    everything = load_series(session)
    overview = front.front(session, context, everything, wanted.channel)
    return render(
        request, "front", front=overview, grid=grid.grid(session, wanted, everything), wanted=wanted
    )


@router.get("/runs/{run_id}")
def run_page(request: Request, session: Reader, site: Site, run_id: str) -> Response:
    run, row = queries.run(session, run_id), session.get_one(RunRow, run_id)
    bug, device = queries.bug_row(session, run.bug), session.get_one(ChannelRow, run.channel).device
    point = session.get(PointRow, (run.bug, row.build_id)) if run.revision == bug.revision else None
    command = reproduce(site, run.bug, run.revision, run.build, device)
    return render(request, "run", run=run, bug=bug, point=point, command=command)


@router.get("/builds/{channel}/{version}")
def build_page(
    request: Request,
    session: Reader,
    channel: str,
    version: str,
    mark: Mark | None = None,
    page: PageNumber = 1,
) -> Response:
    return render(request, "build", build=build.get_build(session, channel, version, mark, page), mark=mark)


@router.get("/compare")
def compare_page(
    request: Request,
    session: Reader,
    pair: Annotated[compare.Pair, Depends(_filled(compare.Pair, base="", head=""))],
) -> Response:
    """With nothing typed, it compares the main channel's two newest builds."""
    everything = load_series(session)
    main = next((series for series in by_interest(everything) if len(series.measured) > 1), None)
    if main and not (pair.base or pair.head):
        base, head = (each.version for each in main.measured[-2:])
        pair = replace(pair, base=base, head=head, device=main.row.device)
    status, found, problem = 200, None, None
    try:
        found = compare.comparison(session, pair, everything) if pair.base or pair.head else None
    except CompilewatchError as error:
        status, problem = 404 if isinstance(error, NotFound) else 422, str(error)
    recent = (b.version for each in everything.values() for b in each.measured[::-1][:_VERSIONS_SUGGESTED])
    choices = {"channels": list(everything), "versions": list(dict.fromkeys(recent))}
    return render(request, "compare", status, pair=pair, found=found, problem=problem, **choices)


@router.get("/changes")
def changes_page(
    request: Request, session: Reader, wanted: Annotated[news.ChangeQuery, Depends(_filled(news.ChangeQuery))]
) -> Response:
    channels = [row.name for row in queries.channel_rows(session)]
    return render(
        request, "changes", found=news.change_list(session, wanted), wanted=wanted, channels=channels
    )


@router.get("/triage")
def triage_page(
    request: Request,
    session: Reader,
    site: Site,
    only: Annotated[ListName | None, Query(alias="list")] = None,
    page: PageNumber = 1,
) -> Response:
    return render(request, "triage", triage=triage.get_triage(session, site, only, page), only=only)


@router.get("/known")
def known_page(request: Request, session: Reader, text: str = "") -> Response:
    return _known(request, session, text)


@router.post("/known")
def known_from_form(request: Request, session: Reader, text: Annotated[str, Form()] = "") -> Response:
    return _known(request, session, text.replace("\r\n", "\n"))


def _known(request: Request, session: Session, text: str) -> Response:
    typed = {"text": text, "limit": known.MAX_CHARACTERS}
    if len(text) > known.MAX_CHARACTERS:
        problem = f"This has {len(text):,} characters, which is too many. Paste only the last traceback."
        return render(request, "known", 422, **typed, found=None, problem=problem)
    found = known.known(session, text) if text.strip() else None
    return render(request, "known", 200, **typed, found=found, problem=None)


@router.get("/operations")
def operations_page(request: Request, session: Reader, context: Context) -> Response:
    return render(request, "operations", view=operations.get_operations(session, context))
