"""Deciding on candidates, and undoing a decision."""

import contextlib
import threading
from typing import Literal

from compilewatch_common.bugs import parse_bug
from compilewatch_common.errors import Conflict, NotFound
from compilewatch_server.catalog import importer, submissions
from compilewatch_server.catalog.sync import CatalogSync
from compilewatch_server.db.models import BugRow, CandidateRow

Decision = Literal["approve", "reject", "undo"]
CandidateState = Literal["pending", "approved", "rejected", "unusable"]

_deciding = threading.Lock()
"""A double click must not find its own bug half added."""
_MEANWHILE = {
    "pending": "is waiting again",
    "approved": "has been approved",
    "rejected": "has been rejected",
    "unusable": "has no usable repro",
}


def decide(
    catalog: CatalogSync, candidate_id: int, decision: Decision, seen: CandidateState | None = None
) -> CandidateRow:
    """Approve a candidate, reject it, or have it wait again. Its bug is in the catalog while it is approved.

    `seen` is the state in which the person deciding saw it. If that is outdated, nothing is done.
    """
    with _deciding, contextlib.ExitStack() as changes:
        with catalog.database.read() as session:
            row = session.get(CandidateRow, candidate_id)
            bug = session.get(BugRow, row.bug_id) if row and row.bug_id else None
        if row is None:
            raise NotFound(f"there is no candidate {candidate_id}")
        _validate_state(row, seen)
        seen_state, is_listed = row.state, bool(bug and bug.in_catalog)
        if decision == "approve" and row.state == "approved" and is_listed:
            return row
        if row.draft_id:
            row.bug_id, row.draft_id = row.draft_id, None  # The bug that it duplicated is not its to remove.
        elif row.state == "approved" and bug and is_listed and _is_own(row, bug):
            changes.enter_context(submissions.removing(catalog, bug.id))
        if decision == "approve":
            saved = changes.enter_context(submissions.adding(catalog, _draft(row)))
            row.draft_id = None if saved.created else row.bug_id
            row.state, row.bug_id = "approved", saved.bug.id
        elif decision == "reject":
            row.state = "rejected"
        else:
            row.state = "pending" if row.script else "unusable"
        with catalog.database.write() as session:
            _validate_state(session.get_one(CandidateRow, candidate_id), seen_state)
            return session.merge(row)


def _is_own(row: CandidateRow, bug: BugRow) -> bool:
    """Tell whether a bug came from this candidate, for approvals from before duplicates were marked."""
    return bool(row.parent) or bug.script == row.script or bug.meta.get("upstream") == row.upstream


def _validate_state(row: CandidateRow, expected: str | None) -> None:
    if expected and row.state != expected:
        raise Conflict(f"{row.name} {_MEANWHILE[row.state]} since this page was shown")


def _draft(row: CandidateRow) -> importer.Draft:
    if not (row.bug_id and row.script):
        raise Conflict(f"{row.name} has no usable repro")
    return importer.Draft(parse_bug(row.bug_id, row.script, row.name), [])
