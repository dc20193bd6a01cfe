"""Changes to the catalog that arrive through the server. The folder stays the one source of bugs."""

from compilewatch_common.bugs import parse_bug
from compilewatch_common.errors import CompilewatchError, Conflict, NotFound
from compilewatch_common.settings import Settings
from compilewatch_server.catalog import importer
from compilewatch_server.catalog.sync import CatalogSync, catalog_bugs
from compilewatch_server.db.models import BugRow, CandidateRow
from compilewatch_server.github.client import GitHub, IssueRef


def draft(settings: Settings, report: str, upstream: str | None) -> importer.Draft:
    """Draft a bug from a report's text, a script, or a bare link to a GitHub issue."""
    if reference := IssueRef.parse(report):
        with GitHub.configured(settings.github) as github:
            return importer.draft_from_issue(github.issue(reference))
    linked = IssueRef.parse(upstream) if upstream else None
    if upstream and linked is None:
        raise CompilewatchError("the upstream issue must be its URL, or owner/repo#123")
    return importer.draft_from_text(report, source="the report", upstream=str(linked) if linked else None)


def submit(catalog: CatalogSync, new: importer.Draft, preview: bool) -> tuple[importer.Saved, bool]:
    """Save or preview a draft, and return the bug with whether the catalog had it already."""
    catalog.refresh()
    with catalog.database.read() as session:
        known = catalog_bugs(session)
    if preview:
        duplicate = importer.find_duplicate(new, known)
        return importer.Saved(None, duplicate or new.bug, created=False), duplicate is not None
    saved = importer.save(new, catalog.settings.own_catalog, known)
    catalog.refresh()
    return saved, not saved.created


def remove(catalog: CatalogSync, bug_id: str) -> None:
    """Delete the bug's file. Its history stays."""
    with catalog.database.read() as session:
        row = session.get(BugRow, bug_id)
    if row is None or not row.in_catalog:
        raise NotFound(f"the catalog has no bug {bug_id}")
    try:
        (catalog.settings.own_catalog / f"{row.id}.py").unlink()
    except OSError as error:
        raise Conflict(f"{bug_id} is in a catalog folder that this server does not write to") from error
    catalog.refresh()


def decide(catalog: CatalogSync, candidate_id: int, approve: bool) -> CandidateRow:
    """Approve a candidate, which adds its bug to the catalog, or reject it."""
    with catalog.database.read() as session:
        row = session.get(CandidateRow, candidate_id)
    if row is None:
        raise NotFound(f"there is no candidate {candidate_id}")
    if approve:
        if not (row.bug_id and row.script):
            raise Conflict(f"{row.upstream} has no usable repro")
        new = importer.Draft(parse_bug(row.bug_id, row.script, row.upstream), [])
        row.bug_id = submit(catalog, new, preview=False)[0].bug.id
    row.state = "approved" if approve else "rejected"
    with catalog.database.write() as session:
        return session.merge(row)
