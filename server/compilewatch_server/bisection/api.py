"""Routes that list, request and cancel bisections."""

from typing import Annotated

from fastapi import APIRouter, Depends, Response

from compilewatch_server.bisection.queries import BisectionFilter, bisection_list, load_bisection, probes
from compilewatch_server.bisection.schemas import Bisection, BisectionRequest, Probes
from compilewatch_server.db.models import now
from compilewatch_server.results import requested
from compilewatch_server.web.dependencies import PREFIX, Context, Reader, RowId, require
from compilewatch_server.web.paging import ShortPaged
from compilewatch_server.web.schemas import Page

router = APIRouter(prefix=PREFIX, tags=["Bisections"])


@router.get("/bisections")
def list_bisections(
    session: Reader, wanted: Annotated[BisectionFilter, Depends()], paging: ShortPaged
) -> Page[Bisection]:
    """List bisections: one for each change or shared cause, and those that were asked for."""
    return bisection_list(session, wanted, paging)


@router.get("/bisections/{bisection_id}")
def get_bisection(session: Reader, bisection_id: RowId) -> Bisection:
    """Get one bisection. It has ended when `ended_at` is set."""
    return load_bisection(session, bisection_id)


@router.post(
    "/bisections",
    dependencies=[Depends(require("bisections"))],
    status_code=201,
    responses={200: {"model": Bisection, "description": "It is under way already."}, 409: {}},
)
def request_bisection(context: Context, asked: BisectionRequest, response: Response) -> Bisection:
    """Ask the workers to narrow what changed between two versions. Needs the scope `bisections`."""
    with context.database.write() as session:
        asked_at = now()
        row = requested.request(session, asked.bug, asked.good, asked.bad, asked.channel or None)
        bisection = load_bisection(session, row.id)
    context.wake.set()
    response.headers["Location"] = f"{PREFIX}/bisections/{bisection.id}"
    response.status_code = 200 if bisection.started_at < asked_at else 201
    return bisection


@router.delete(
    "/bisections/{bisection_id}",
    dependencies=[Depends(require("bisections"))],
    status_code=204,
    responses={409: {}},
)
def cancel_bisection(context: Context, bisection_id: RowId) -> None:
    """Cancel a bisection that was asked for and has not ended. Needs the scope `bisections`."""
    with context.database.write() as session:
        requested.cancel(session, bisection_id)
    context.wake.set()


@router.get("/bisections/{bisection_id}/builds")
def get_probes(session: Reader, bisection_id: RowId) -> Probes:
    """List the bug's marks between a bisection's two builds. Empty once its script changes."""
    return probes(session, load_bisection(session, bisection_id))
