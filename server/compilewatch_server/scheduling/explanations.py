"""Finds the failures that are still to be explained, and the build to explain each on."""

from collections.abc import Collection

from sqlalchemy import ColumnElement, and_, exists, select
from sqlalchemy.orm import Session

from compilewatch_common.vocabulary import HARNESS_VERSION
from compilewatch_server.analysis.versions import version_key
from compilewatch_server.db.models import BugRow, BuildRow, ExplanationRow, PointRow, StandingRow, SummaryRow


def unexplained(
    session: Session, channels: Collection[str], among: ColumnElement[bool]
) -> dict[str, BuildRow]:
    """Map each failing bug whose signature has no explanation to the newest build on which it has failed."""
    is_explained = exists().where(
        ExplanationRow.bug_id == BugRow.id,
        ExplanationRow.revision == BugRow.revision,
        ExplanationRow.signature == SummaryRow.signature,
    )
    query = (
        select(BugRow.id, BuildRow)
        .join_from(BugRow, SummaryRow)
        .join(StandingRow, StandingRow.bug_id == BugRow.id)
        .join(BuildRow, and_(BuildRow.channel == StandingRow.channel, BuildRow.version == StandingRow.as_of))
        .join(PointRow, and_(PointRow.bug_id == BugRow.id, PointRow.build_id == BuildRow.id))
        .where(among, StandingRow.status == "failing", StandingRow.channel.in_(channels))
        .where(PointRow.mark == "fail", PointRow.harness_version == HARNESS_VERSION)
        .where(BuildRow.listed, BuildRow.index != "", SummaryRow.signature.is_not(None), ~is_explained)
    )
    found = session.execute(query).all()
    return dict(sorted(found, key=lambda row: (version_key(row[1].version), row[1].channel)))
