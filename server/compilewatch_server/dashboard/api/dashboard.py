"""Routes that give the data behind each page."""

from typing import Annotated

from fastapi import APIRouter, Depends, Path, Query
from pydantic import BaseModel, ConfigDict, Field

from compilewatch_common.vocabulary import Mark
from compilewatch_server.analysis.answer import Answer
from compilewatch_server.dashboard.queries.bug_view import BugView, bug_view
from compilewatch_server.dashboard.queries.build_view import BuildView, build_view
from compilewatch_server.dashboard.queries.compare import Comparison, Pair, comparison
from compilewatch_server.dashboard.queries.front import Front, front
from compilewatch_server.dashboard.queries.grid import Grid, GridQuery, grid
from compilewatch_server.dashboard.queries.known import MAX_CHARACTERS, Known, known
from compilewatch_server.dashboard.queries.operations import Operations, operations
from compilewatch_server.dashboard.queries.triage import Triage, triage
from compilewatch_server.dashboard.queries.triage_rules import ListName
from compilewatch_server.store.freshness import load_series
from compilewatch_server.store.outlines import load_answers
from compilewatch_server.store.references import get_bug
from compilewatch_server.web.dependencies import PREFIX, Context, Name, Reader, Site
from compilewatch_server.web.paging import PageNumber

router = APIRouter(prefix=PREFIX, tags=["Dashboard"])
BugId = Annotated[str, Path(examples=["pt120292"])]
_EXAMPLE = "AssertionError: unexpected group: ((8, 7, 9), ()) != (56, 9), ()"


class Paste(BaseModel):
    model_config = ConfigDict(extra="forbid")

    text: str = Field(max_length=MAX_CHARACTERS, examples=[_EXAMPLE])


@router.get("/front", responses={404: {}})
def get_front(session: Reader, context: Context, channel: Name = "") -> Front:
    """Get what each channel's newest build fixed and broke, and the trend of one channel."""
    return front(session, context, load_series(session), channel)


@router.get("/grid", responses={404: {}})
def get_grid(session: Reader, wanted: Annotated[GridQuery, Depends()]) -> Grid:
    """Get a page of bugs, with their marks on the newest builds of each channel."""
    return grid(session, wanted, load_series(session))


@router.get("/bugs/{bug_id}/answer")
def get_answer(session: Reader, bug_id: BugId) -> Answer:
    """Get the bug's history in a sentence, and a specifier of the releases that it affects."""
    row = get_bug(session, bug_id)
    return load_answers(session, [row])[row.id]


@router.get("/compare")
def get_comparison(session: Reader, pair: Annotated[Pair, Depends()]) -> Comparison:
    """Compare every bug on two builds. For CPU against CUDA, name one twice and add `head_device=cuda`."""
    return comparison(session, pair, load_series(session))


@router.get("/bugs/{bug_id}/overview")
def get_bug_overview(
    session: Reader, site: Site, bug_id: BugId, revision: Name = "", page: PageNumber = 1
) -> BugView:
    """Get all that the bug's page shows."""
    return bug_view(session, site, bug_id, revision, page)


@router.get("/builds/{channel}/{version}")
def get_build(
    session: Reader,
    channel: Annotated[str, Path(examples=["release-cpu"])],
    version: Annotated[str, Path(max_length=100, examples=["2.9.1"])],
    mark: Mark | None = None,
    page: PageNumber = 1,
) -> BuildView:
    """Get what a build fixed and broke, and every bug's result on it, worst first."""
    return build_view(session, channel, version, mark, page)


@router.get("/triage")
def get_triage(
    session: Reader,
    site: Site,
    only: Annotated[ListName | None, Query(alias="list", examples=["closable"])] = None,
    page: PageNumber = 1,
) -> Triage:
    """Get the start of every triage list. With `list`, one page of it and only the others' totals."""
    return triage(session, site, only, page)


@router.get("/operations")
def get_operations(session: Reader, context: Context) -> Operations:
    """Get workers, the queue, installs that failed, work set aside and alerts not delivered."""
    return operations(session, context)


@router.get("/known")
def get_known(session: Reader, text: Annotated[str, Query(max_length=4000, examples=[_EXAMPLE])]) -> Known:
    """Find the bugs that fail with this message. For a whole traceback, use POST."""
    return known(session, text)


@router.post("/known")
def post_known(session: Reader, paste: Paste) -> Known:
    """Find the bugs that fail as this traceback does. It needs no token, and the text is not kept."""
    return known(session, paste.text)
