"""The REST API."""

from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Path, Query, Response
from packaging.version import Version

from compilewatch_common.vocabulary import Device
from compilewatch_server import submissions
from compilewatch_server.service import Service
from compilewatch_server.web import queries, schemas
from compilewatch_server.web.dependencies import Reader, TheService, require_token
from compilewatch_server.web.paging import Paging
from compilewatch_server.web.schemas import Page

router = APIRouter(prefix="/api/v1")

Paged = Annotated[Paging, Depends()]
CandidateId = Annotated[int, Path(ge=1, lt=2**31)]
_WRITES = [Depends(require_token)]


@router.get("/bugs")
def list_bugs(
    session: Reader, wanted: Annotated[queries.BugFilter, Depends()], paging: Paged
) -> Page[schemas.BugSummary]:
    return paging.page(queries.bugs(session, wanted), lambda bug: (bug.id,))


@router.get("/bugs/{bug_id}")
def get_bug(session: Reader, bug_id: str) -> schemas.BugDetail:
    return queries.bug(session, bug_id)


@router.get("/bugs/{bug_id}/history")
def get_history(
    session: Reader, bug_id: str, paging: Paged, channel: str | None = None, revision: str | None = None
) -> Page[schemas.HistoryItem]:
    """One item per build, oldest first."""
    items = queries.history(session, bug_id, channel or None, revision or None)
    return paging.page(items, lambda item: (Version(item.build), item.channel))


@router.get("/bugs/{bug_id}/status")
def get_status(
    session: Reader, bug_id: str, torch: Annotated[str, Query(max_length=100)], device: Device = "cpu"
) -> schemas.VersionStatus:
    """Whether one version has the bug."""
    # An unescaped `+`, as in 2.5.1+cu121, arrives as a space.
    return queries.version_status(session, bug_id, torch.strip().replace(" ", "+"), device)


@router.get("/builds")
def list_builds(session: Reader, paging: Paged, channel: str | None = None) -> Page[schemas.Build]:
    """Every build ever seen, oldest first."""
    return paging.page(
        queries.builds(session, channel), lambda build: (Version(build.version), build.channel)
    )


@router.get("/runs/{run_id}")
def get_run(session: Reader, run_id: str) -> schemas.Run:
    return queries.run(session, run_id)


@router.get("/overview")
def get_overview(session: Reader, service: TheService) -> schemas.Overview:
    """What the worker is doing, the state of each channel, and catalog files that were left out."""
    return queries.overview(session, service)


@router.post("/bugs", dependencies=_WRITES, status_code=201)
def add_bug(service: TheService, submission: schemas.Submission, response: Response) -> schemas.Submitted:
    """Answers 200, not 201, for a preview and for a bug that the catalog has already."""
    result = submit(service, submission)
    if result.created:
        response.headers["Location"] = f"{router.prefix}/bugs/{result.id}"
    else:
        response.status_code = 200
    return result


@router.delete("/bugs/{bug_id}", dependencies=_WRITES, status_code=204)
def remove_bug(service: TheService, bug_id: str) -> None:
    """Stops running the bug. Its history stays."""
    submissions.remove(service, bug_id)


@router.get("/candidates")
def list_candidates(
    session: Reader, paging: Paged, state: Literal["pending", "approved", "rejected", "unusable"] = "pending"
) -> Page[schemas.Candidate]:
    """Issues that the followed GitHub search found."""
    return paging.page(queries.candidates(session, state), lambda candidate: (candidate.id,))


@router.post("/candidates/{candidate_id}/{decision}", dependencies=_WRITES)
def decide_candidate(
    service: TheService, candidate_id: CandidateId, decision: Literal["approve", "reject"]
) -> schemas.Candidate:
    return schemas.Candidate.model_validate(submissions.decide(service, candidate_id, decision == "approve"))


def submit(service: Service, submission: schemas.Submission) -> schemas.Submitted:
    draft = submissions.draft(service, submission.report, submission.upstream)
    saved, duplicate = submissions.submit(service, draft, submission.preview)
    return schemas.Submitted(
        id=saved.bug.id,
        title=saved.bug.title,
        script=saved.bug.script,
        notes=[] if duplicate else draft.notes,
        created=saved.created,
        duplicate=duplicate,
        **saved.bug.meta.model_dump(include={"devices", "reported_version", "reported_error"}),
    )
