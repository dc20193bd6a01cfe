"""Finds the failures that are still to be explained and the fixes still to be varied, each with its build."""

from collections.abc import Collection

from sqlalchemy import ColumnElement, Select, and_, exists, select
from sqlalchemy.orm import Session

from compilewatch_common.vocabulary import HARNESS_VERSION
from compilewatch_server.analysis.versions import version_key
from compilewatch_server.db.models import BugRow, BuildRow, ExplanationRow, PointRow, StandingRow, SummaryRow
from compilewatch_server.store.variations import latest_variations


def unexplained(
    session: Session, channels: Collection[str], among: ColumnElement[bool]
) -> dict[str, BuildRow]:
    """Map each failing bug whose signature has no explanation to the newest build on which it has failed."""
    is_explained = exists().where(
        ExplanationRow.bug_id == BugRow.id,
        ExplanationRow.revision == BugRow.revision,
        ExplanationRow.signature == SummaryRow.signature,
    )
    query = _standing_on(channels, among).where(StandingRow.status == "failing", PointRow.mark == "fail")
    found = session.execute(query.where(SummaryRow.signature.is_not(None), ~is_explained))
    return {bug: build for bug, build, _ in sorted(found, key=lambda row: _age(row[1]))}


def unvaried(session: Session, channels: Collection[str], among: ColumnElement[bool]) -> dict[str, BuildRow]:
    """Map each fixed bug that has not been varied since its fix to the newest build on which it passes."""
    query = _standing_on(channels, among).where(StandingRow.status == "fixed", PointRow.mark == "pass")
    rows = sorted(
        session.execute(query.where(~StandingRow.fallback, BugRow.suite.is_(None))),
        key=lambda row: _age(row[1]),
    )
    newest, varied = {bug: (build, since) for bug, build, since in rows}, latest_variations(session)
    return {
        bug: build
        for bug, (build, since) in newest.items()
        if not (bug in varied and varied[bug].speaks_for(since or build.version))
    }


def _standing_on(channels: Collection[str], among: ColumnElement[bool]) -> Select[str, BuildRow, str | None]:
    """Select each status with the build that it rests on, if this harness ran it and it is still offered."""
    return (
        select(BugRow.id, BuildRow, StandingRow.since)
        .join_from(BugRow, SummaryRow)
        .join(StandingRow, StandingRow.bug_id == BugRow.id)
        .join(BuildRow, and_(BuildRow.channel == StandingRow.channel, BuildRow.version == StandingRow.as_of))
        .join(PointRow, and_(PointRow.bug_id == BugRow.id, PointRow.build_id == BuildRow.id))
        .where(among, StandingRow.channel.in_(channels), PointRow.harness_version == HARNESS_VERSION)
        .where(BuildRow.listed, BuildRow.index != "")
    )


def _age(build: BuildRow) -> tuple[object, ...]:
    return version_key(build.version), build.channel
