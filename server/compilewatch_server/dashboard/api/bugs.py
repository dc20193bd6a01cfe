"""Routes for bugs, their histories and their badges."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query

from compilewatch_common.errors import CompilewatchError
from compilewatch_common.vocabulary import Device
from compilewatch_server.analysis.history_items import HistoryItem
from compilewatch_server.dashboard import badges
from compilewatch_server.dashboard.queries.bugs import BugFilter, BugSummary, bug_list, load_bug
from compilewatch_server.dashboard.queries.builds import validate_channel
from compilewatch_server.dashboard.queries.history import (
    VersionStatus,
    history_list,
    load_history,
    version_status,
)
from compilewatch_server.dashboard.queries.versions import BugWithVersions, with_versions
from compilewatch_server.store.known_builds import known_builds
from compilewatch_server.web.badges import Svg, badge
from compilewatch_server.web.dependencies import PREFIX, TYPED_VERSION, Context, Reader
from compilewatch_server.web.paging import Paged
from compilewatch_server.web.schemas import Page

router = APIRouter(prefix=PREFIX, tags=["Bugs"])


@router.get("/bugs")
def list_bugs(session: Reader, wanted: Annotated[BugFilter, Depends()], paging: Paged) -> Page[BugSummary]:
    """List bugs, with their present status in each channel."""
    return bug_list(session, wanted, paging)


@router.get("/bugs/{bug_id}")
def get_bug(session: Reader, bug_id: str) -> BugWithVersions:
    """Get one bug, with its script and the versions that have it."""
    return with_versions(session, load_bug(session, bug_id), load_history(session, bug_id))


@router.get("/bugs/{bug_id}/history")
def get_history(
    session: Reader, bug_id: str, paging: Paged, channel: str | None = None, revision: str | None = None
) -> Page[HistoryItem]:
    """List a bug's results, one item per build, oldest first."""
    return history_list(session, bug_id, paging, channel, revision)


@router.get("/bugs/{bug_id}/status")
def get_status(
    session: Reader,
    context: Context,
    bug_id: str,
    torch: Annotated[str, TYPED_VERSION],
    device: Annotated[Device | None, Query(description="By default, where the bug was reported.")] = None,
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
    validate_channel(session, channel)
    if torch:
        if channel:
            raise CompilewatchError("give `torch` or `channel`, not both")
        status = version_status(session, bug_id, torch, device)
        label, message = f"torch {status.torch} {status.device}", badges.of_version(status)
    else:
        label = channel or f"torch.compile {device or ''}".strip()
        message = badges.of_bug(bug, known_builds(session), channel, device)
    return badge(label, message)
