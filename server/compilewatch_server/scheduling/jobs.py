"""Turns a part of the plan into the message that a worker needs."""

from collections.abc import Sequence

from sqlalchemy import select

from compilewatch_common.jobs import Job, Task
from compilewatch_common.signatures import Failure
from compilewatch_server.bisection.coordinator import Coordinator
from compilewatch_server.db.engine import Database
from compilewatch_server.db.models import BugRow, ModelCommitRow, SummaryRow
from compilewatch_server.scheduling.planner import Batch, PlannedRun

MAX_TASKS = 500
"""So that a new nightly does not wait long behind a large catalog's backfill."""


def make_job(database: Database, coordinator: Coordinator, batch: Batch, runs: Sequence[PlannedRun]) -> Job:
    query = select(BugRow, SummaryRow.failures, SummaryRow.signature).join(SummaryRow)
    with database.read() as session:
        rows = session.execute(query.where(BugRow.id.in_({run.bug_id for run in runs})))
        bugs = {
            row.id: (row.bug, [Failure(kind, text) for kind, text, _ in seen], signature)
            for row, seen, signature in rows
        }
        commits = dict(session.execute(select(ModelCommitRow.name, ModelCommitRow.commit)).all())
    tasks = [
        Task(
            bug=bug,
            fresh=fresh,
            timed=is_first,
            layered=seen if is_first else None,
            probe=probe,
            model_commits={name: commits[name] for name in bug.meta.models if name in commits},
            explain_for=explain_for,
            explains=signature if explain_for else None,
        )
        for bug_id, fresh, is_first, probe, explain_for in runs
        for bug, seen, signature in [bugs[bug_id]]
    ]
    overlay = coordinator.overlay(batch.build, batch.commit) if batch.commit else None
    return Job(build=batch.build, tasks=tasks, overlay=overlay)
