"""The route that gives a bug's explanation."""

from fastapi import APIRouter

from compilewatch_common.errors import NotFound
from compilewatch_server.explanations.queries import load_cause
from compilewatch_server.explanations.schemas import Cause
from compilewatch_server.store import references
from compilewatch_server.web.dependencies import PREFIX, Reader

router = APIRouter(prefix=PREFIX, tags=["Bugs"])


@router.get("/bugs/{bug_id}/cause", responses={401: {}})
def get_cause(session: Reader, bug_id: str) -> Cause:
    """Get what `explain` found for a bug: its smallest repro, its culprit and a workaround."""
    row = references.get_bug(session, bug_id)
    if cause := load_cause(session, row.id, row.revision):
        return cause
    raise NotFound(f"{row.id} has not been explained")
