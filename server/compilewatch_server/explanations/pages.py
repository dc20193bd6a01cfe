"""An explanation's files, for download."""

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from sqlalchemy.orm import Session

from compilewatch_common import handouts
from compilewatch_common.errors import NotFound
from compilewatch_server.explanations.queries import load_cause
from compilewatch_server.explanations.schemas import Cause
from compilewatch_server.web.archives import tar_response
from compilewatch_server.web.dependencies import Reader

router = APIRouter()


@router.get("/bugs/{bug_id}/{revision}/cause/{name}")
def cause_file(session: Reader, bug_id: str, revision: str, name: str) -> Response:
    cause = _cause(session, bug_id, revision)
    if text := handouts.text_files(cause, cause.build).get(name):
        return PlainTextResponse(text)
    raise NotFound(f"the explanation of {bug_id} has no file {name}")


@router.get("/bugs/{bug_id}/{revision}/cause.tar.gz")
def cause_archive(session: Reader, bug_id: str, revision: str) -> Response:
    """Pack what `explain --out` writes."""
    cause = _cause(session, bug_id, revision)
    files = handouts.all_files(cause, cause.build)
    return tar_response(
        {f"{bug_id}-cause/{name}": content for name, content in files.items()}, cause.explained_at
    )


def _cause(session: Session, bug_id: str, revision: str) -> Cause:
    if cause := load_cause(session, bug_id, revision):
        return cause
    raise NotFound(f"revision {revision} of {bug_id} has not been explained")
