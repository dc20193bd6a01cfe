"""The REST API's routes for bugs, builds, runs, changes and bisections."""

from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query, Response

from compilewatch_common.errors import CompilewatchError
from compilewatch_common.vocabulary import Device
from compilewatch_server.catalog import submissions
from compilewatch_server.db.models import now
from compilewatch_server.results import requested
from compilewatch_server.web import badges, queries, schemas
from compilewatch_server.web.context import WebContext
from compilewatch_server.web.dependencies import Context, Reader, RowId, require
from compilewatch_server.web.paging import Limit, Paged, ShortPaged, ShortPaging
from compilewatch_server.web.schemas import Page

router = APIRouter(prefix="/api/v1")

_VERSION = Query(max_length=100, description="As people type it: `2.5`, `v2.5.1`, `2.5.1+cu121`.")
_BUGS, _BISECTIONS = [Depends(require("bugs"))], [Depends(require("bisections"))]


class Svg(Response):
    media_type = "image/svg+xml"


@router.get("/bugs", tags=["Bugs"])
def list_bugs(
    session: Reader, wanted: Annotated[queries.BugFilter, Depends()], paging: Paged
) -> Page[schemas.BugSummary]:
    """Bugs, with their present status in each channel."""
    return queries.bug_page(session, wanted, paging)


@router.get("/bugs/{bug_id}", tags=["Bugs"])
def get_bug(session: Reader, bug_id: str) -> schemas.BugDetail:
    """One bug, with its script."""
    return queries.bug(session, bug_id)


@router.get("/bugs/{bug_id}/history", tags=["Bugs"])
def get_history(
    session: Reader, bug_id: str, paging: Paged, channel: str | None = None, revision: str | None = None
) -> Page[schemas.HistoryItem]:
    """One item per build, oldest first."""
    return queries.history_page(session, bug_id, paging, channel, revision)


@router.get("/bugs/{bug_id}/status", tags=["Bugs"])
def get_status(
    session: Reader, bug_id: str, torch: Annotated[str, _VERSION], device: Device = "cpu"
) -> schemas.VersionStatus:
    """Whether one version has the bug."""
    return queries.version_status(session, bug_id, torch, device)


@router.get("/bugs/{bug_id}/badge.svg", tags=["Bugs"], response_class=Svg)
def get_badge(
    session: Reader,
    bug_id: str,
    channel: str | None = None,
    device: Device | None = None,
    torch: Annotated[str | None, _VERSION] = None,
) -> Svg:
    """The worst that any channel says; or what one channel, one device or one version says."""
    bug = queries.bug(session, bug_id)
    queries.check_channel(session, channel)
    if torch:
        if channel:
            raise CompilewatchError("give `torch` or `channel`, not both")
        status = queries.version_status(session, bug_id, torch, device or bug.devices[0])
        label, message = f"torch {status.torch} {status.device}", badges.of_version(status)
    else:
        wanted = [device] if device else bug.devices
        standings: dict[Device, list[schemas.Standing]] = {} if channel else {each: [] for each in wanted}
        for row in queries.channel_rows(session):
            if row.device in wanted and row.name in bug.standing and row.name == (channel or row.name):
                standings.setdefault(row.device, []).append(bug.standing[row.name])
        label, message = channel or f"torch.compile {device or ''}".strip(), badges.of_standings(standings)
    return Svg(badges.svg(label, message), headers={"Cache-Control": "max-age=300"})


@router.post(
    "/bugs",
    tags=["Bugs"],
    dependencies=_BUGS,
    status_code=201,
    responses={200: {"model": schemas.Submitted, "description": "A preview, or a duplicate."}, 502: {}},
)
def add_bug(context: Context, submission: schemas.Submission, response: Response) -> schemas.Submitted:
    """Turns a report into a bug. Needs the scope `bugs`."""
    result = submit(context, submission)
    if result.created:
        response.headers["Location"] = f"{router.prefix}/bugs/{result.id}"
    else:
        response.status_code = 200
    return result


@router.delete("/bugs/{bug_id}", tags=["Bugs"], dependencies=_BUGS, status_code=204, responses={409: {}})
def remove_bug(context: Context, bug_id: str) -> None:
    """Stops running the bug. Its history stays. Needs the scope `bugs`."""
    submissions.remove(context.catalog, bug_id)


@router.get("/changes", tags=["Changes"])
def list_changes(
    session: Reader, wanted: Annotated[queries.ChangeFilter, Depends()], paging: ShortPaged
) -> Page[schemas.Change]:
    """Changes as they now stand."""
    return queries.change_page(session, wanted, paging)


@router.get("/changes/{change_id}", tags=["Changes"])
def get_change(session: Reader, change_id: RowId) -> schemas.Change:
    """One change, whatever its state."""
    return queries.change(session, change_id)


@router.get("/events", tags=["Changes"])
def list_events(
    session: Reader,
    cursor: Annotated[
        str | None,
        Query(pattern=r"^([0-9]{0,10}|now)$", description="`resume`, `next`, an event's id, or `now`."),
    ] = None,
    limit: Limit = ShortPaging.limit,
    bug: str | None = None,
) -> schemas.Feed:
    """The append-only feed, oldest first: a change was found, narrowed, made final or withdrawn."""
    return queries.feed(session, cursor, limit, bug)


@router.get("/bisections", tags=["Bisections"])
def list_bisections(
    session: Reader, wanted: Annotated[queries.BisectionFilter, Depends()], paging: ShortPaged
) -> Page[schemas.Bisection]:
    """The one that every change has, and those that were asked for."""
    return queries.bisection_page(session, wanted, paging)


@router.get("/bisections/{bisection_id}", tags=["Bisections"])
def get_bisection(session: Reader, bisection_id: RowId) -> schemas.Bisection:
    """One bisection. It has ended when `ended_at` is set."""
    return queries.bisection(session, bisection_id)


@router.post(
    "/bisections",
    tags=["Bisections"],
    dependencies=_BISECTIONS,
    status_code=201,
    responses={200: {"model": schemas.Bisection, "description": "It is under way already."}, 409: {}},
)
def request_bisection(
    context: Context, wish: schemas.BisectionRequest, response: Response
) -> schemas.Bisection:
    """Asks the workers to narrow what changed between two versions. Needs the scope `bisections`."""
    with context.database.write() as session:
        asked_at = now()
        row = requested.request(session, wish.bug, wish.good, wish.bad, wish.channel or None)
        bisection = queries.bisection(session, row.id)
    context.wake.set()
    response.headers["Location"] = f"{router.prefix}/bisections/{bisection.id}"
    response.status_code = 200 if bisection.started_at < asked_at else 201
    return bisection


@router.delete(
    "/bisections/{bisection_id}",
    tags=["Bisections"],
    dependencies=_BISECTIONS,
    status_code=204,
    responses={409: {}},
)
def cancel_bisection(context: Context, bisection_id: RowId) -> None:
    """Cancels one that was asked for and has not ended. Needs the scope `bisections`."""
    with context.database.write() as session:
        requested.cancel(session, bisection_id)
    context.wake.set()


@router.get("/builds", tags=["Builds"])
def list_builds(
    session: Reader, paging: Paged, channel: str | None = None, torch: Annotated[str | None, _VERSION] = None
) -> Page[schemas.Build]:
    """Every build ever seen, oldest first."""
    return queries.build_page(session, paging, channel, torch)


@router.get("/runs/{run_id}", tags=["Builds"])
def get_run(session: Reader, run_id: str) -> schemas.Run:
    """One attempt, with its log and environment."""
    return queries.run(session, run_id)


@router.get("/overview", tags=["Builds"])
def get_overview(session: Reader, context: Context) -> schemas.Overview:
    """What the workers are doing, the state of each channel, and catalog files that were left out."""
    return queries.overview(session, context)


@router.get("/candidates", tags=["Candidates"])
def list_candidates(
    session: Reader, paging: Paged, state: Literal["pending", "approved", "rejected", "unusable"] = "pending"
) -> Page[schemas.Candidate]:
    """Issues that the followed GitHub search found."""
    return queries.candidate_page(session, state, paging)


@router.post(
    "/candidates/{candidate_id}/{decision}", tags=["Candidates"], dependencies=_BUGS, responses={409: {}}
)
def decide_candidate(
    context: Context, candidate_id: RowId, decision: Literal["approve", "reject"]
) -> schemas.Candidate:
    """Approving adds it to the catalog. Needs the scope `bugs`."""
    return schemas.Candidate.model_validate(
        submissions.decide(context.catalog, candidate_id, decision == "approve")
    )


def submit(context: WebContext, submission: schemas.Submission) -> schemas.Submitted:
    draft = submissions.draft(context.settings, submission.report, submission.upstream)
    saved, duplicate = submissions.submit(context.catalog, draft, submission.preview)
    return schemas.Submitted(
        id=saved.bug.id,
        title=saved.bug.title,
        script=saved.bug.script,
        notes=[] if duplicate else draft.notes,
        created=saved.created,
        duplicate=duplicate,
        **saved.bug.meta.model_dump(include={"devices", "reported_version", "reported_error"}),
    )
