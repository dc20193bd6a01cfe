"""Candidates, with what has happened to them in the catalog and upstream since they were found."""

from collections.abc import Sequence

from pydantic import Field
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from compilewatch_common.variants import VariantReport
from compilewatch_server.catalog.candidates import CandidateState
from compilewatch_server.db.models import BugRow, CandidateRow, SummaryRow, UpstreamRow
from compilewatch_server.explanations.queries import similar_to_candidates
from compilewatch_server.explanations.schemas import SimilarBug
from compilewatch_server.web.schemas import Schema


class Candidate(Schema):
    id: int
    upstream: str
    title: str
    state: CandidateState
    bug_id: str | None
    script: str | None
    notes: list[str]
    parent: str | None = Field(description="For a failing variant, its fixed bug, whose issue is `upstream`.")
    duplicate: bool = Field(False, description="It was approved, but the catalog has it already as `bug_id`.")
    in_catalog_as: str | None = Field(None, description="The bug that tracks it now, however that was added.")
    upstream_state: str | None = Field(None, description="Of its issue, as GitHub last gave it.")
    similar: list[SimilarBug] = Field([], description="While it waits, the bugs that it may duplicate.")


def described(session: Session, rows: Sequence[CandidateRow]) -> list[Candidate]:
    """Describe candidates as they stand now."""
    named = {name for row in rows for name in (row.bug_id, row.draft_id)} - {None}
    listed = set(session.scalars(select(BugRow.id).where(BugRow.in_catalog, BugRow.id.in_(named))))
    upstream, issues = func.lower(SummaryRow.upstream), {row.upstream for row in rows if not row.parent}
    tracked = select(upstream, func.min(BugRow.id)).join_from(SummaryRow, BugRow).group_by(upstream)
    by_issue = dict(
        session.execute(tracked.where(BugRow.in_catalog, upstream.in_(map(str.lower, issues)))).all()
    )
    states = select(UpstreamRow.reference, UpstreamRow.state).where(UpstreamRow.reference.in_(issues))
    by_reference = dict(session.execute(states).all())
    similar = similar_to_candidates(session, rows)
    found = []
    for row in rows:
        own = next((name for name in (row.bug_id, row.draft_id) if name in listed), None)
        bug = own or (None if row.parent else by_issue.get(row.upstream.lower()))
        now = {
            "in_catalog_as": bug,
            "duplicate": row.duplicate and row.bug_id in listed,
            "upstream_state": None if row.parent else by_reference.get(row.upstream),
            "similar": [each for each in similar[row.id] if each.bug != bug],
        }
        found.append(Candidate.model_validate(row).model_copy(update=now))
    return found


def fates_of_variants(session: Session, bug_id: str, report: VariantReport) -> dict[str, tuple[str, str]]:
    """Say, by cause, where a failing variant went (`catalog`, or a candidate's state), and its id."""
    causes = {each.id_under(bug_id): str(group[0].cause) for group in report.by_cause for each in group}
    proposed = select(CandidateRow.variant, CandidateRow.state).where(CandidateRow.variant.in_(causes))
    fates = {causes[name]: (state, name) for name, state in session.execute(proposed)}
    listed = session.scalars(select(BugRow.id).where(BugRow.in_catalog, BugRow.id.in_(causes)))
    return fates | {causes[name]: ("catalog", name) for name in listed}
