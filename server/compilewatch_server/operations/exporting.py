"""Writes the history in the format of `history_format`."""

import json
from collections.abc import Container, Iterator
from itertools import chain
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from compilewatch_server.db.models import (
    BugRow,
    BuildRow,
    ChannelRow,
    EnvironmentRow,
    ExplanationRow,
    GraphContentRow,
    LogRow,
    RevisionRow,
    RunRow,
    SuiteFileRow,
    VariationRow,
)
from compilewatch_server.operations import resuming
from compilewatch_server.operations.history_format import (
    FORMAT,
    VERSION,
    BuildRecord,
    EndRecord,
    EnvironmentRecord,
    ExplanationRecord,
    GraphRecord,
    Record,
    RevisionRecord,
    RunRecord,
    SuiteFileRecord,
    VariationRecord,
)
from compilewatch_server.store import logs
from compilewatch_server.store.privacy import viewer_of
from compilewatch_server.store.run_cache import as_counted

_LOG_LEFT_OUT = "This run came from a published site, which had no room for its log.\n"


def export_lines(
    session: Session, note: str, logs_of: Container[str] | None = None, site: str | None = None
) -> Iterator[str]:
    """Yield an export's lines, without line ends. Tests that the viewer may not read are left out.

    With `logs_of`, only the runs with those ids keep their logs. With `site`, the export also holds what
    the tracker at that address needs to go on from it.
    """
    yield json.dumps({"format": FORMAT, "version": VERSION, "note": note})
    count = 0
    for record in chain(_records(session, logs_of), resuming.records(session, site) if site else ()):
        count += 1
        yield record.model_dump_json()
    yield EndRecord(records=count).model_dump_json()


def suites_left_out(session: Session) -> list[str]:
    query = select(BugRow.suite).distinct().where(~viewer_of(session).readable)
    return sorted(filter(None, session.scalars(query)))


def _records(session: Session, logs_of: Container[str] | None) -> Iterator[Record]:
    readable = select(BugRow.id).where(viewer_of(session).readable).correlate(None)
    in_use = SuiteFileRow.id.in_(select(RevisionRow.suite_file_id).where(RevisionRow.bug_id.in_(readable)))
    for file in session.scalars(select(SuiteFileRow).where(in_use).order_by(SuiteFileRow.id)):
        yield SuiteFileRecord(id=file.id, code=file.code)

    # A bug's present revision goes last, which is how an importer that lacks the bug knows it.
    revisions = select(RevisionRow).join(BugRow).order_by(BugRow.id, RevisionRow.revision == BugRow.revision)
    for row in session.scalars(revisions.where(BugRow.id.in_(readable)).order_by(RevisionRow.revision)):
        yield RevisionRecord(
            bug=row.bug_id,
            revision=row.revision,
            script=row.script,
            files=row.files,
            suite_file=row.suite_file_id,
            created_at=row.created_at,
        )
    # Builds that were never run go too, or those around them would pass for adjacent.
    builds = select(BuildRow, ChannelRow.device).join(ChannelRow)
    for build, device in session.execute(builds.order_by(BuildRow.channel, BuildRow.version)):
        yield BuildRecord(
            channel=build.channel, device=device, version=build.version, published_at=build.published_at
        )
    used = EnvironmentRow.id.in_(select(RunRow.environment_id).where(RunRow.bug_id.in_(readable)))
    for environment in session.scalars(select(EnvironmentRow).where(used).order_by(EnvironmentRow.id)):
        yield EnvironmentRecord(id=environment.id, facts=environment.facts)
    names = sorted(RunRecord.model_fields.keys() & RunRow.__table__.c.keys())
    runs = (
        select(RunRow.bug_id, BuildRow.channel, BuildRow.version, LogRow.content, *map(as_counted, names))
        .join_from(RunRow, BuildRow)
        .outerjoin(LogRow, LogRow.id == RunRow.log_id)
        .where(RunRow.bug_id.in_(readable))
        .order_by(RunRow.finished_at, RunRow.id)
    )
    for bug, channel, version, log, *values in session.execute(runs.execution_options(yield_per=500)):
        fields = dict(zip(names, values, strict=True))
        text = logs.unpacked(log) if logs_of is None or fields["id"] in logs_of else _LOG_LEFT_OUT
        yield RunRecord.model_validate(
            fields | {"bug": bug, "channel": channel, "build": version, "log": text}
        )
    for graph in session.scalars(
        select(GraphContentRow).where(GraphContentRow.bug_id.in_(readable)).order_by("bug_id", "revision")
    ):
        names_in = {"operators": graph.operators, "dtypes": graph.dtypes}
        yield GraphRecord(bug=graph.bug_id, revision=graph.revision, **names_in)
    explanations = select(ExplanationRow).where(ExplanationRow.bug_id.in_(readable))
    for found in session.scalars(explanations.order_by("id").execution_options(yield_per=50)):
        yield ExplanationRecord(**_place(found), explains=found.signature, explanation=found.content)
    variations = select(VariationRow).where(VariationRow.bug_id.in_(readable))
    for varied in session.scalars(variations.order_by("id").execution_options(yield_per=50)):
        yield VariationRecord(**_place(varied), variants=varied.content)


def _place(row: ExplanationRow | VariationRow) -> dict[str, Any]:
    own = {"id": row.id, "bug": row.bug_id, "revision": row.revision, "finished_at": row.finished_at}
    return own | {"channel": row.build.channel, "build": row.build.version}
