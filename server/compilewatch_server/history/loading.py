"""Reads the runs that count."""

from collections import defaultdict

from sqlalchemy import select
from sqlalchemy.orm import Session

from compilewatch_common.bugs import Metadata
from compilewatch_common.vocabulary import HARNESS_VERSION
from compilewatch_server.history.assessment import History, assess
from compilewatch_server.history.points import Attempt
from compilewatch_server.models import BuildRow, RunRow

_ATTEMPTS = select(
    BuildRow.channel, BuildRow.version, *(getattr(RunRow, name) for name in Attempt._fields)
).join_from(RunRow, BuildRow)


def histories(session: Session, bug_id: str, revision: str, meta: Metadata) -> dict[str, History]:
    """By channel."""
    query = _ATTEMPTS.where(
        RunRow.bug_id == bug_id, RunRow.revision == revision, RunRow.harness_version == HARNESS_VERSION
    )
    runs: dict[str, dict[str, list[Attempt]]] = defaultdict(lambda: defaultdict(list))
    for row in session.connection().execute(query.order_by(RunRow.finished_at, RunRow.id)).all():
        runs[row[0]][row[1]].append(Attempt._make(row[2:]))
    return assess(runs, meta)
