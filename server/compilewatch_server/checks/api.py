"""Routes that have a script or a patch judged once, and give the result."""

import time
from datetime import datetime
from typing import Annotated

import anyio
from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from compilewatch_common.bugs import parse_bug
from compilewatch_common.errors import CompilewatchError
from compilewatch_common.files import decode
from compilewatch_common.patches import read_patch
from compilewatch_server.checks import submissions
from compilewatch_server.checks.queries import as_own_check, get_check, load_check, select_unfinished
from compilewatch_server.checks.schemas import Check, CheckRequest, OwnCheck
from compilewatch_server.checks.store import SCRIPT_ID
from compilewatch_server.db.models import CheckRow
from compilewatch_server.web.context import WebContext
from compilewatch_server.web.dependencies import (
    PREFIX,
    BearerToken,
    Context,
    Reader,
    Site,
    owner_for,
    reading,
    require,
)
from compilewatch_server.web.paging import Key, Paged
from compilewatch_server.web.schemas import Page

router = APIRouter(prefix=PREFIX, tags=["Checks"])

_MOST_WAIT, _LOOK_SECONDS = 300, 0.5


@router.post("/checks", status_code=202, responses={404: {}, 409: {}})
def request_check(
    request: Request,
    context: Context,
    site: Site,
    token: Annotated[str, Depends(require("bugs"))],
    asked: CheckRequest,
    response: Response,
) -> Check:
    """Have a script, or bugs of the catalog, judged on one build. Needs the scope `bugs`.

    Nothing is added to the catalog or its history.
    """
    check_id = submit_check(context, token, asked)
    response.headers["Location"] = f"{PREFIX}/checks/{check_id}"
    with reading(request) as session:
        return load_check(session, site, check_id)


@router.get("/checks")
def list_checks(session: Reader, context: Context, token: BearerToken, paging: Paged) -> Page[OwnCheck]:
    """List the token's unfinished checks, oldest first. An operator sees everyone's."""
    query = select_unfinished(owner_for(context, token, "bugs"))
    rows, cursor = paging.rows(session, query, Key(CheckRow.created_at, datetime), Key(CheckRow.id, str))
    return Page(items=list(map(as_own_check, rows)), next=cursor)


@router.delete("/checks/{check_id}", status_code=204, responses={409: {}})
def cancel_check(context: Context, token: BearerToken, check_id: str) -> None:
    """Cancel one of the token's unfinished checks. An operator may cancel anyone's."""
    owner = owner_for(context, token, "bugs")
    with context.database.write() as session:
        submissions.cancel(session, check_id, owner)


@router.get("/checks/{check_id}")
async def read_check(
    request: Request,
    site: Site,
    check_id: str,
    wait: Annotated[float, Query(ge=0, le=_MOST_WAIT, description="Seconds to wait for it to be done.")] = 0,
) -> Check:
    """Get a check's state, and the verdicts that it has so far."""
    deadline = time.monotonic() + wait

    def answer() -> Check | None:
        with reading(request) as session:
            is_due = get_check(session, check_id).finished_at or time.monotonic() >= deadline
            return load_check(session, site, check_id) if is_due else None

    while (found := await run_in_threadpool(answer)) is None:
        await anyio.sleep(_LOOK_SECONDS)
    return found


def submit_check(context: WebContext, token: str, asked: CheckRequest) -> str:
    """Store a check, and return its id."""
    text = decode(asked.script.encode(), "the script") if asked.script and asked.script.strip() else None
    patch = read_patch(asked.patch) if asked.patch and asked.patch.strip() else None
    if text and asked.bugs:
        raise CompilewatchError("give a script or bugs of the catalog, not both")
    if not (text or asked.bugs or patch):
        raise CompilewatchError("give a script, bugs of the catalog, or a patch to try on all of them")
    script = parse_bug(SCRIPT_ID, text, "the script", asked.files) if text else None
    watched = [channel.name for channel in context.settings.channels(has_gpu=True)]
    with context.database.write() as session:
        build = submissions.offered_build(session, watched, asked.torch, asked.device)
        what = script or submissions.chosen_bugs(session, asked.bugs, asked.device)
        check = submissions.submit(session, context.settings.checks, token, build, what, patch)
    context.wake.set()
    return check.id
