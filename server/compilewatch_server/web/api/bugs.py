"""Routes for bugs, their histories and their badges."""

from typing import Annotated

from fastapi import APIRouter, Depends, Response

from compilewatch_common.errors import CompilewatchError, NotFound
from compilewatch_common.vocabulary import Device
from compilewatch_server.analysis.history_items import HistoryItem
from compilewatch_server.store import references
from compilewatch_server.store.known_builds import known_builds
from compilewatch_server.web.api import PREFIX
from compilewatch_server.web.dependencies import TYPED_VERSION, Context, Reader
from compilewatch_server.web.queries.bugs import (
    BugFilter,
    bug_list,
    load_bug,
)
from compilewatch_server.web.queries.builds import check_channel
from compilewatch_server.web.queries.explanations import load_cause, load_variants
from compilewatch_server.web.queries.history import history_list, version_status
from compilewatch_server.web.queries.paging import Paged
from compilewatch_server.web.rendering import badges
from compilewatch_server.web.schemas.base import Page
from compilewatch_server.web.schemas.bugs import BugDetail, BugSummary
from compilewatch_server.web.schemas.explanations import Cause, Variants
from compilewatch_server.web.schemas.history import VersionStatus

router = APIRouter(prefix=PREFIX, tags=["Bugs"])


class Svg(Response):
    media_type = "image/svg+xml"


@router.get("/bugs")
def list_bugs(session: Reader, wanted: Annotated[BugFilter, Depends()], paging: Paged) -> Page[BugSummary]:
    """List bugs, with their present status in each channel."""
    return bug_list(session, wanted, paging)


@router.get("/bugs/{bug_id}")
def get_bug(session: Reader, bug_id: str) -> BugDetail:
    """Get one bug, with its script."""
    return load_bug(session, bug_id)


@router.get("/bugs/{bug_id}/history")
def get_history(
    session: Reader, bug_id: str, paging: Paged, channel: str | None = None, revision: str | None = None
) -> Page[HistoryItem]:
    """List a bug's results, one item per build, oldest first."""
    return history_list(session, bug_id, paging, channel, revision)


@router.get("/bugs/{bug_id}/cause", responses={401: {}})
def get_cause(session: Reader, bug_id: str) -> Cause:
    """Get what `explain` found for a bug: its smallest repro, its culprit and a workaround."""
    row = references.get_bug(session, bug_id)
    if cause := load_cause(session, row.id, row.revision):
        return cause
    raise NotFound(f"{row.id} has not been explained")


@router.get("/bugs/{bug_id}/variants", responses={401: {}})
def get_variants(session: Reader, bug_id: str) -> Variants:
    """Get what `vary` found for a fixed bug: how each of its repro's neighbours fared."""
    row = references.get_bug(session, bug_id)
    if variants := load_variants(session, row.id):
        return variants
    raise NotFound(f"{row.id} has not been varied")


@router.get("/bugs/{bug_id}/status")
def get_status(
    session: Reader,
    context: Context,
    bug_id: str,
    torch: Annotated[str, TYPED_VERSION],
    device: Device = "cpu",
) -> VersionStatus:
    """Say whether one version has the bug."""
    return version_status(session, bug_id, torch, device, context.settings)


@router.get("/bugs/{bug_id}/badge.svg", response_class=Svg)
def get_badge(
    session: Reader,
    bug_id: str,
    channel: str | None = None,
    device: Device | None = None,
    torch: Annotated[str | None, TYPED_VERSION] = None,
) -> Svg:
    """Draw a badge of the worst that any channel says, or of one channel, device or version."""
    bug = load_bug(session, bug_id)
    check_channel(session, channel)
    if torch:
        if channel:
            raise CompilewatchError("give `torch` or `channel`, not both")
        status = version_status(session, bug_id, torch, device or bug.devices[0])
        label, message = f"torch {status.torch} {status.device}", badges.of_version(status)
    else:
        label = channel or f"torch.compile {device or ''}".strip()
        message = badges.of_bug(bug, known_builds(session), channel, device)
    return Svg(badges.svg(label, message), headers={"Cache-Control": "max-age=300"})
