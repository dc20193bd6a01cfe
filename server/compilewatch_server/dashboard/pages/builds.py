"""The pages of a run, of a build, and of two builds compared."""

from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response
from sqlalchemy.orm import Session

from compilewatch_common.errors import CompilewatchError
from compilewatch_common.vocabulary import Mark
from compilewatch_server.alerts.content import reproduce
from compilewatch_server.dashboard.queries.build_view import build_view
from compilewatch_server.dashboard.queries.compare import Pair, comparison, newest_pair
from compilewatch_server.dashboard.queries.history import Run, load_run
from compilewatch_server.db.models import ChannelRow, PointRow, RevisionRow, RunRow
from compilewatch_server.store.freshness import load_series
from compilewatch_server.store.references import get_bug
from compilewatch_server.web.dependencies import Reader, Site
from compilewatch_server.web.forms import filled
from compilewatch_server.web.middleware.problems import refusal_of
from compilewatch_server.web.paging import PageNumber
from compilewatch_server.web.rendering import render

router = APIRouter()


@router.get("/runs/{run_id}")
def run_page(request: Request, session: Reader, site: Site, run_id: str) -> Response:
    return show_run(request, session, site, load_run(session, run_id))


def show_run(request: Request, session: Session, site: str, run: Run) -> Response:
    bug, device = get_bug(session, run.bug), session.get_one(ChannelRow, run.channel).device
    build_id = session.get_one(RunRow, run.id).build_id
    point = session.get(PointRow, (run.bug, build_id)) if run.revision == bug.revision else None
    has_files = bool(session.get_one(RevisionRow, (run.bug, run.revision)).files)
    test = bug.bug.meta.test if bug.suite else None
    command = reproduce(site, run.bug, run.revision, run.build, device, has_files, test)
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
    return render(request, "build", build=build_view(session, channel, version, mark, page), mark=mark)


@router.get("/compare")
def compare_page(
    request: Request,
    session: Reader,
    pair: Annotated[Pair, Depends(filled(Pair, base="", head=""))],
) -> Response:
    """Show two builds side by side: by default, the main channel's two newest."""
    everything = load_series(session)
    if not (pair.base or pair.head):
        pair = replace(pair, **newest_pair(everything))
    found, problem = None, None
    try:
        found = comparison(session, pair, everything) if pair.base or pair.head else None
    except CompilewatchError as error:
        problem = refusal_of(error)
    return render(request, "compare", pair=pair, found=found, problem=problem, channels=list(everything))
