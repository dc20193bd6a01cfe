"""Finds the build on which a bug's status rests, which is where it is explained or varied."""

from sqlalchemy import ColumnElement, and_, select
from sqlalchemy.orm import Session

from compilewatch_common.versions import version_key
from compilewatch_common.vocabulary import HARNESS_VERSION
from compilewatch_server.db.models import BugRow, BuildRow, PointRow, StandingRow, SummaryRow
from compilewatch_server.work.runs import PLANNABLE
from compilewatch_server.work.source import Scope


def newest_builds(
    session: Session, scope: Scope, *conditions: ColumnElement[bool]
) -> dict[str, tuple[BuildRow, str | None]]:
    """Map each bug that meets the conditions to the newest build that bears out its status, and its `since`.

    Only builds that are still offered count, and only if this harness has run the bug on them.
    """
    query = (
        select(BugRow.id, BuildRow, StandingRow.since)
        .join_from(BugRow, SummaryRow)
        .join(StandingRow, StandingRow.bug_id == BugRow.id)
        .join(BuildRow, and_(BuildRow.channel == StandingRow.channel, BuildRow.version == StandingRow.as_of))
        .join(PointRow, and_(PointRow.bug_id == BugRow.id, PointRow.build_id == BuildRow.id))
        .where(PLANNABLE, StandingRow.channel.in_(scope.names), PointRow.harness_version == HARNESS_VERSION)
        .where(BuildRow.listed, BuildRow.index != "", *conditions)
    )
    rows = sorted(
        session.execute(query), key=lambda row: (row[0], version_key(row[1].version), row[1].channel)
    )
    return {bug: (build, since) for bug, build, since in rows}
