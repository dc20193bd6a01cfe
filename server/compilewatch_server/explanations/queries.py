"""A bug's cause, and the bugs that are like it."""

import contextlib
from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from compilewatch_common import handouts
from compilewatch_common.bugs import Bug, parse_bug
from compilewatch_common.errors import BadFile
from compilewatch_common.explanations import Explanation
from compilewatch_common.similarity import Traits
from compilewatch_server.db.models import BugRow, CandidateRow
from compilewatch_server.explanations.schemas import Cause, SimilarBug
from compilewatch_server.store.explanations import known_traits, latest_explanation, similar_to
from compilewatch_server.store.privacy import require_readable


def load_cause(session: Session, bug_id: str, revision: str) -> Cause | None:
    require_readable(session, bug_id)
    row = latest_explanation(session, bug_id, revision)
    if row is None:
        return None
    explanation = Explanation(**row.content)
    return Cause(
        **dict(explanation),
        bug=bug_id,
        revision=revision,
        channel=row.build.channel,
        build=row.build.version,
        explained_at=row.finished_at,
        downloads=handouts.names(explanation),
    )


def similar_bugs(session: Session, bug: Bug, known: dict[str, Traits]) -> list[SimilarBug]:
    """List a bug's likely duplicates among the known, likeliest first."""
    found = similar_to(bug, known)
    titles = select(BugRow.id, BugRow.title).where(BugRow.id.in_(each.bug for each in found))
    by_id = dict(session.execute(titles).all())
    return [SimilarBug(bug=each.bug, title=by_id[each.bug], reason=each.reason) for each in found]


def similar_to_candidates(session: Session, rows: Sequence[CandidateRow]) -> dict[int, list[SimilarBug]]:
    """List the likely duplicates of each candidate that is waiting, by its id."""
    found: dict[int, list[SimilarBug]] = {row.id: [] for row in rows}
    waiting = [row for row in rows if row.state == "pending"]
    known = known_traits(session) if waiting else {}
    for row in waiting:
        with contextlib.suppress(BadFile):
            found[row.id] = similar_bugs(session, parse_bug("", row.script or "", row.upstream), known)
    return found
