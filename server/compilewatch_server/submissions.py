"""Changes to the catalog that arrive through the server. The folder stays the one source of bugs."""

from compilewatch_common.bugs import parse_bug
from compilewatch_common.errors import CompilewatchError, Conflict, NotFound
from compilewatch_server import reports
from compilewatch_server.catalog_sync import catalog_bugs
from compilewatch_server.github import GitHub, IssueRef
from compilewatch_server.models import BugRow, CandidateRow
from compilewatch_server.service import Service


def draft(service: Service, report: str, upstream: str | None) -> reports.Draft:
    """`report` is a report's text, a script, or nothing but a link to a GitHub issue."""
    if reference := IssueRef.parse(report):
        with GitHub.configured(service.settings.github) as github:
            return reports.draft_from_issue(github.issue(reference))
    linked = IssueRef.parse(upstream) if upstream else None
    if upstream and linked is None:
        raise CompilewatchError("the upstream issue must be its URL, or owner/repo#123")
    return reports.draft_from_text(report, source="the report", upstream=str(linked) if linked else None)


def submit(service: Service, new: reports.Draft, preview: bool) -> tuple[reports.Saved, bool]:
    """Also returns whether the catalog had the bug already."""
    service.refresh_catalog()
    with service.database.read() as session:
        known = catalog_bugs(session)
    if preview:
        duplicate = reports.find_duplicate(new, known)
        return reports.Saved(None, duplicate or new.bug, created=False), duplicate is not None
    saved = reports.save(new, service.settings.own_catalog, known)
    service.refresh_catalog()
    return saved, not saved.created


def remove(service: Service, bug_id: str) -> None:
    """Deletes the bug's file. Its history stays."""
    with service.database.read() as session:
        row = session.get(BugRow, bug_id)
    if row is None or not row.in_catalog:
        raise NotFound(f"the catalog has no bug {bug_id}")
    try:
        (service.settings.own_catalog / f"{row.id}.py").unlink()
    except OSError as error:
        raise Conflict(f"{bug_id} is in a catalog folder that this server does not write to") from error
    service.refresh_catalog()


def decide(service: Service, candidate_id: int, approve: bool) -> CandidateRow:
    with service.database.read() as session:
        row = session.get(CandidateRow, candidate_id)
    if row is None:
        raise NotFound(f"there is no candidate {candidate_id}")
    if approve:
        if not (row.bug_id and row.script):
            raise Conflict(f"{row.upstream} has no usable repro")
        new = reports.Draft(parse_bug(row.bug_id, row.script, row.upstream), [])
        row.bug_id = submit(service, new, preview=False)[0].bug.id
    row.state = "approved" if approve else "rejected"
    with service.database.write() as session:
        return session.merge(row)
