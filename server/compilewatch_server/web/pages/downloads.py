"""A bug's script, files and explanation, as pages and the commands in alerts download them."""

import base64
import gzip
import io
import tarfile
from datetime import datetime

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from sqlalchemy.orm import Session

from compilewatch_common import handouts
from compilewatch_common.errors import NotFound
from compilewatch_server.db.models import RevisionRow
from compilewatch_server.store.privacy import require_readable
from compilewatch_server.web.dependencies import Reader
from compilewatch_server.web.queries.explanations import load_cause
from compilewatch_server.web.schemas.explanations import Cause

router = APIRouter()


@router.get("/bugs/{bug_id}/{revision}.py")
def script(session: Reader, bug_id: str, revision: str) -> Response:
    return PlainTextResponse(_revision(session, bug_id, revision).script)


@router.get("/bugs/{bug_id}/{revision}.tar.gz")
def archive(session: Reader, bug_id: str, revision: str) -> Response:
    """Pack the script and the folder beside it, as they lie in a catalog."""
    row = _revision(session, bug_id, revision)
    members = {f"{bug_id}.py": row.script.encode()}
    members |= {f"{bug_id}/{name}": base64.b64decode(content) for name, content in row.files.items()}
    return _packed(members, row.created_at)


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
    return _packed({f"{bug_id}-cause/{name}": content for name, content in files.items()}, cause.explained_at)


def _cause(session: Session, bug_id: str, revision: str) -> Cause:
    if cause := load_cause(session, bug_id, revision):
        return cause
    raise NotFound(f"revision {revision} of {bug_id} has not been explained")


def _packed(members: dict[str, bytes], made_at: datetime) -> Response:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size, member.mtime = len(content), int(made_at.timestamp())
            tar.addfile(member, io.BytesIO(content))
    return Response(gzip.compress(packed.getvalue(), mtime=0), media_type="application/gzip")


def _revision(session: Session, bug_id: str, revision: str) -> RevisionRow:
    require_readable(session, bug_id)
    row = session.get(RevisionRow, (bug_id, revision))
    if row is None:
        raise NotFound(f"there is no revision {revision} of a bug {bug_id}")
    return row
