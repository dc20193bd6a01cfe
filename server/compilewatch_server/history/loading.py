"""Reads the runs that count, and keeps the stored statuses in step with them."""

from collections import defaultdict
from typing import Any

from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from compilewatch_common.bugs import Metadata
from compilewatch_common.vocabulary import HARNESS_VERSION
from compilewatch_server.history.assessment import History, Runs, assess
from compilewatch_server.history.points import Attempt
from compilewatch_server.models import BugRow, BuildRow, RunRow, StandingRow


def current_runs(session: Session) -> dict[str, Runs]:
    """By bug, for the present revisions of the catalog's bugs."""
    query = _attempts().join(BugRow).where(BugRow.in_catalog, RunRow.revision == BugRow.revision)
    return _grouped(session, query)


def histories(session: Session, bug_id: str, revision: str, meta: Metadata) -> dict[str, History]:
    query = _attempts().where(RunRow.bug_id == bug_id, RunRow.revision == revision)
    return assess(_grouped(session, query).get(bug_id, {}), meta)


def refresh_standings(session: Session, bug: BugRow) -> None:
    meta = Metadata.model_validate(bug.meta)
    bug.standings = [
        session.merge(
            StandingRow(bug_id=bug.id, channel=name, harness_version=HARNESS_VERSION, **h.standing._asdict())
        )
        for name, h in histories(session, bug.id, bug.revision, meta).items()
    ]


def _attempts() -> Select[*tuple[Any, ...]]:
    columns = (getattr(RunRow, name) for name in Attempt._fields)
    return (
        select(RunRow.bug_id, BuildRow.channel, BuildRow.version, *columns)
        .join_from(RunRow, BuildRow)
        .where(RunRow.harness_version == HARNESS_VERSION)
        .order_by(RunRow.finished_at, RunRow.id)
    )


def _grouped(session: Session, query: Select[*tuple[Any, ...]]) -> dict[str, Runs]:
    runs: dict[str, dict[str, dict[str, list[Attempt]]]] = defaultdict(lambda: defaultdict(dict))
    for bug_id, channel, version, *fields in session.execute(query):
        runs[bug_id][channel].setdefault(version, []).append(Attempt(*fields))
    return dict(runs)
