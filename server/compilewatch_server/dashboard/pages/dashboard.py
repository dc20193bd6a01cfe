"""The pages that list many bugs: the front page, Changes, Triage and Operations."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response

from compilewatch_common.errors import CompilewatchError
from compilewatch_server.dashboard.queries.front import front
from compilewatch_server.dashboard.queries.grid import GridQuery, grid
from compilewatch_server.dashboard.queries.news import ChangeQuery, numbered_changes, validate_filters
from compilewatch_server.dashboard.queries.operations import operations
from compilewatch_server.dashboard.queries.triage import triage
from compilewatch_server.dashboard.queries.triage_rules import ListName
from compilewatch_server.store.freshness import load_series
from compilewatch_server.store.known_builds import known_builds
from compilewatch_server.web.dependencies import Context, Reader, Site
from compilewatch_server.web.forms import filled
from compilewatch_server.web.middleware.problems import refusal_of
from compilewatch_server.web.paging import PageNumber
from compilewatch_server.web.rendering import render

router = APIRouter()


@router.get("/")
def front_page(
    request: Request,
    session: Reader,
    context: Context,
    wanted: Annotated[GridQuery, Depends(filled(GridQuery))],
) -> Response:
    everything = load_series(session)
    overview = front(session, context, everything, wanted.channel)
    return render(request, "front", front=overview, grid=grid(session, wanted, everything), wanted=wanted)


@router.get("/changes")
def changes_page(
    request: Request, session: Reader, wanted: Annotated[ChangeQuery, Depends(filled(ChangeQuery))]
) -> Response:
    found, problem = None, None
    try:
        found = numbered_changes(session, wanted)
        if not found.items:
            validate_filters(session, wanted)
    except CompilewatchError as error:
        problem = refusal_of(error)
    channels = list(known_builds(session))
    return render(request, "changes", found=found, problem=problem, wanted=wanted, channels=channels)


@router.get("/triage")
def triage_page(
    request: Request,
    session: Reader,
    site: Site,
    only: Annotated[ListName | None, Query(alias="list")] = None,
    page: PageNumber = 1,
) -> Response:
    return render(request, "triage", triage=triage(session, site, only, page), only=only)


@router.get("/operations")
def operations_page(request: Request, session: Reader, context: Context) -> Response:
    return render(request, "operations", view=operations(session, context))
