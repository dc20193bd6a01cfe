"""Routes for builds, runs and the state of the channels."""

from typing import Annotated

from fastapi import APIRouter

from compilewatch_server.dashboard.queries.builds import Build, Overview, build_list, load_overview
from compilewatch_server.dashboard.queries.history import Run, load_run
from compilewatch_server.web.dependencies import PREFIX, TYPED_VERSION, Context, Reader
from compilewatch_server.web.paging import Paged
from compilewatch_server.web.schemas import Page

router = APIRouter(prefix=PREFIX, tags=["Builds"])


@router.get("/builds")
def list_builds(
    session: Reader,
    paging: Paged,
    channel: str | None = None,
    torch: Annotated[str | None, TYPED_VERSION] = None,
) -> Page[Build]:
    """List every build ever seen, oldest first."""
    return build_list(session, paging, channel, torch)


@router.get("/runs/{run_id}")
def get_run(session: Reader, run_id: str) -> Run:
    """Get one attempt, with its log and environment."""
    return load_run(session, run_id)


@router.get("/overview")
def get_overview(session: Reader, context: Context) -> Overview:
    """Report what the workers are doing, each channel's state, and catalog files that were left out."""
    return load_overview(session, context)
