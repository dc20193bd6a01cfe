"""A bug's script and files, as pages and the commands in alerts download them."""

import base64

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from sqlalchemy.orm import Session

from compilewatch_common.errors import NotFound
from compilewatch_server.db.models import RevisionRow
from compilewatch_server.store.privacy import require_readable
from compilewatch_server.web.archives import tar_response
from compilewatch_server.web.dependencies import Reader

router = APIRouter()


@router.get("/bugs/{bug_id}/{revision}.py")
def script(session: Reader, bug_id: str, revision: str) -> Response:
    return PlainTextResponse(_revision(session, bug_id, revision).bug.text)


@router.get("/bugs/{bug_id}/{revision}.tar.gz")
def archive(session: Reader, bug_id: str, revision: str) -> Response:
    """Pack the script and the folder beside it, as they lie in a catalog."""
    row = _revision(session, bug_id, revision)
    members = {f"{bug_id}.py": row.bug.text.encode()}
    members |= {f"{bug_id}/{name}": base64.b64decode(content) for name, content in row.files.items()}
    return tar_response(members, row.created_at)


def _revision(session: Session, bug_id: str, revision: str) -> RevisionRow:
    require_readable(session, bug_id)
    row = session.get(RevisionRow, (bug_id, revision))
    if row is None:
        raise NotFound(f"there is no revision {revision} of a bug {bug_id}")
    return row
