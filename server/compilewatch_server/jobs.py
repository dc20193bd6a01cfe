"""Turns a part of the plan into the message that a worker needs."""

from collections.abc import Sequence

from sqlalchemy import select

from compilewatch_common.jobs import Job, Task
from compilewatch_common.signatures import Failure
from compilewatch_server.bisection import commits
from compilewatch_server.models import BugRow, SummaryRow
from compilewatch_server.planner import Batch, Wish
from compilewatch_server.service import Service

MAX_TASKS = 500
"""So that a new nightly does not wait long behind a large catalog's backfill."""


def make_job(service: Service, batch: Batch, wishes: Sequence[Wish]) -> Job:
    query = select(BugRow, SummaryRow.failures).join(SummaryRow)
    with service.database.read() as session:
        rows = session.execute(query.where(BugRow.id.in_({wish.bug_id for wish in wishes})))
        bugs = {row.id: (row.bug, [Failure(kind, text) for kind, text, _ in seen]) for row, seen in rows}
    tasks = [
        Task(bug=bug, fresh=w.fresh, timed=w.is_first, layered=seen if w.is_first else None, probe=w.probe)
        for w in wishes
        for bug, seen in [bugs[w.bug_id]]
    ]
    overlay = commits.overlay(service, batch.build, batch.commit) if batch.commit else None
    return Job(build=batch.build, tasks=tasks, overlay=overlay)
