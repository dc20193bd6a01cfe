"""Stores and reads explanations, and what each bug's compiled graphs hold."""

from collections.abc import Iterable
from typing import NamedTuple

from pydantic import TypeAdapter
from sqlalchemy import select, update
from sqlalchemy.orm import Session

from compilewatch_common.bugs import Bug
from compilewatch_common.explanations import Explanation
from compilewatch_common.operators import MOST_NAMES
from compilewatch_common.similarity import KnownTraits, Likeness, Traits, likely_duplicates
from compilewatch_server.db.models import BisectionRow, BugRow, ExplanationRow, GraphContentRow, SummaryRow
from compilewatch_server.db.models.changes import RANK_AGAIN

TRAITS = TypeAdapter(Traits)


class GraphContent(NamedTuple):
    bug: str
    revision: str
    operators: list[str]
    dtypes: list[str]


def add_graph_contents(session: Session, contents: Iterable[GraphContent]) -> None:
    """Add operators and dtypes to those that are known of each bug."""
    contents = [each for each in contents if each.operators]
    known = select(GraphContentRow).where(GraphContentRow.bug_id.in_({each.bug for each in contents}))
    rows = {(row.bug_id, row.revision): row for row in (session.scalars(known) if contents else ())}
    for bug, revision, operators, dtypes in contents:
        if (row := rows.get((bug, revision))) is None:
            row = rows[bug, revision] = GraphContentRow(
                bug_id=bug, revision=revision, operators=[], dtypes=[]
            )
            session.add(row)
        row.operators = sorted({*row.operators, *operators})[:MOST_NAMES]
        row.dtypes = sorted({*row.dtypes, *dtypes})[:MOST_NAMES]


def add_explanation(session: Session, row: ExplanationRow) -> None:
    """Store an explanation, and have the bug's lists of commits ranked again by it."""
    session.add(row)
    if row.content["culprit"]["file"]:
        lists_commits = BisectionRow.finding["commit_count"].as_integer() > 1
        its = (BisectionRow.bug_id == row.bug_id, BisectionRow.revision == row.revision)
        ended = (BisectionRow.stage == "done", ~BisectionRow.requested, BisectionRow.retry_at.is_(None))
        session.execute(update(BisectionRow).where(*its, *ended, lists_commits).values(retry_at=RANK_AGAIN))


def latest_explanation(session: Session, bug_id: str, revision: str) -> ExplanationRow | None:
    """Return a revision's latest explanation of a failure or, if it has none, its latest attempt at one."""
    is_failure = ExplanationRow.content["verdict"].as_string() == "fail"
    order = is_failure.desc(), ExplanationRow.finished_at.desc(), ExplanationRow.id
    return session.scalar(
        select(ExplanationRow).filter_by(bug_id=bug_id, revision=revision).order_by(*order).limit(1)
    )


def explanation_of(session: Session, bug_id: str, revision: str) -> Explanation | None:
    """Return what is known of the cause of a revision's failure."""
    row = latest_explanation(session, bug_id, revision)
    return Explanation(**row.content) if row and row.content["verdict"] == "fail" else None


def known_traits(session: Session) -> KnownTraits:
    """Return what each bug of the catalog is compared by."""
    query = select(BugRow.id, SummaryRow.traits).join_from(BugRow, SummaryRow).where(BugRow.in_catalog)
    return KnownTraits((bug, TRAITS.validate_python(each)) for bug, each in session.execute(query) if each)


def similar_to(bug: Bug, known: dict[str, Traits]) -> list[Likeness]:
    """List the other bugs that are likely duplicates of one, which may be among the known."""
    return likely_duplicates(known.get(bug.id) or Traits.of(bug), known, but=bug.id)
