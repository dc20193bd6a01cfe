"""Routes that add and remove bugs, and decide on candidates."""

from fastapi import APIRouter, Depends, Response
from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import select

from compilewatch_common.vocabulary import AnyDevice
from compilewatch_server.catalog import candidates, submissions
from compilewatch_server.dashboard.queries.candidates import Candidate, described
from compilewatch_server.db.models import CandidateRow
from compilewatch_server.explanations.queries import similar_bugs
from compilewatch_server.explanations.schemas import SimilarBug
from compilewatch_server.store.explanations import known_traits
from compilewatch_server.web.context import WebContext
from compilewatch_server.web.dependencies import PREFIX, Context, Reader, RowId, require
from compilewatch_server.web.paging import Key, Paged
from compilewatch_server.web.schemas import Page, Schema

router = APIRouter(prefix=PREFIX)
_MAY_EDIT = Depends(require("bugs"))


class Submission(BaseModel):
    model_config = ConfigDict(extra="forbid")

    report: str = Field(description="A report's text, a script, or a GitHub issue's URL or number.")
    upstream: str | None = None
    preview: bool = Field(False, strict=True, description="Say what would be added, and add nothing.")
    files: dict[str, str] = Field(
        default={}, description="For a script whose block lists `files`: the content of each, in base64."
    )


class Submitted(Schema):
    id: str
    title: str
    script: str
    devices: list[AnyDevice]
    reported_version: str | None
    reported_error: str | None
    notes: list[str]
    created: bool
    duplicate: bool
    similar: list[SimilarBug] = Field(description="Other bugs of which it may be a duplicate.")


@router.post(
    "/bugs",
    tags=["Bugs"],
    dependencies=[_MAY_EDIT],
    status_code=201,
    responses={200: {"model": Submitted, "description": "A preview, or a duplicate."}, 502: {}},
)
def add_bug(context: Context, submission: Submission, response: Response) -> Submitted:
    """Turn a report into a bug. Needs the scope `bugs`."""
    result = submit(context, submission)
    if result.created:
        response.headers["Location"] = f"{PREFIX}/bugs/{result.id}"
    else:
        response.status_code = 200
    return result


@router.delete(
    "/bugs/{bug_id}", tags=["Bugs"], dependencies=[_MAY_EDIT], status_code=204, responses={409: {}}
)
def remove_bug(context: Context, bug_id: str) -> None:
    """Stop running the bug. Its history stays. Needs the scope `bugs`."""
    submissions.remove(context.catalog, bug_id)


@router.get("/candidates", tags=["Candidates"])
def list_candidates(
    session: Reader, paging: Paged, state: candidates.CandidateState = "pending"
) -> Page[Candidate]:
    """List the issues that the followed GitHub search found, and the failing variants of fixed bugs."""
    rows, cursor = paging.rows(session, select(CandidateRow).filter_by(state=state), Key(CandidateRow.id))
    return Page(items=described(session, [row[0] for row in rows]), next=cursor)


@router.post(
    "/candidates/{candidate_id}/{decision}",
    tags=["Candidates"],
    dependencies=[_MAY_EDIT],
    responses={409: {}},
)
def decide_candidate(context: Context, candidate_id: RowId, decision: candidates.Decision) -> Candidate:
    """Approve a candidate, reject it, or undo either. Needs the scope `bugs`.

    Approving adds its bug to the catalog. Rejecting or undoing an approved one takes that bug out again.
    """
    row = candidates.decide(context.catalog, candidate_id, decision)
    with context.database.read() as session:
        return described(session, [row])[0]


def submit(context: WebContext, submission: Submission) -> Submitted:
    """Draft a bug from a report, and save it unless it is a preview or a duplicate."""
    draft = submissions.draft(context.settings, submission.report, submission.upstream, submission.files)
    saved, duplicate = submissions.submit(context.catalog, draft, submission.preview)
    with context.database.read() as session:
        similar = [] if duplicate else similar_bugs(session, saved.bug, known_traits(session))
    return Submitted(
        similar=similar,
        id=saved.bug.id,
        title=saved.bug.title,
        script=saved.bug.script,
        notes=[] if duplicate else draft.notes,
        created=saved.created,
        duplicate=duplicate,
        **saved.bug.meta.model_dump(include={"devices", "reported_version", "reported_error"}),
    )
