"""Turns a part of the plan into the message that a worker needs."""

import base64
import zlib
from collections.abc import Iterator, Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from compilewatch_common.bugs import Bug, Metadata
from compilewatch_common.catalog import is_bundled
from compilewatch_common.errors import BadFile, NotFound
from compilewatch_common.jobs import Job, Overlay, Task
from compilewatch_common.settings import Settings
from compilewatch_common.signatures import Failure
from compilewatch_common.variants import VariantBudget
from compilewatch_server.analysis.bug_analysis import Urgency
from compilewatch_server.analysis.versions import version_key
from compilewatch_server.bisection.coordinator import Coordinator
from compilewatch_server.db.engine import Database
from compilewatch_server.db.models import (
    BugRow,
    CheckItemRow,
    CheckRow,
    ModelCommitRow,
    ProjectRow,
    SummaryRow,
)
from compilewatch_server.scheduling.planner import Batch, PlannedRun
from compilewatch_server.store.checks import bug_of, end

MAX_TASKS = 500
"""So that a new nightly does not wait long behind a large catalog's backfill."""


def make_job(
    database: Database, settings: Settings, coordinator: Coordinator, batch: Batch, runs: Sequence[PlannedRun]
) -> Job:
    """Make the job for some runs of a batch. Raise `NotFound` if they are no longer wanted."""
    try:
        return _job(database, settings, coordinator, batch, runs)
    except BadFile as error:  # An earlier release took a script that this one refuses.
        with database.write() as session:
            if (check := session.get(CheckRow, batch.check)) is None:
                raise
            end(check, error.brief)
        raise NotFound(f"{batch.check} cannot be run") from error


def _job(
    database: Database, settings: Settings, coordinator: Coordinator, batch: Batch, runs: Sequence[PlannedRun]
) -> Job:
    overlay = coordinator.overlay(batch.build, batch.commit) if batch.needs_git else None
    with database.read() as session:
        if not batch.check:
            tasks = list(_tasks(session, settings, batch, runs))
        elif project := session.get(ProjectRow, batch.check):
            lister = Bug(id=project.key, script="", meta=Metadata(**project.meta))
            tasks = [Task(bug=lister, collect=project.files, check=project.key, needs_sandbox=True)]
        elif check := session.get(CheckRow, batch.check):
            tasks = list(_check_tasks(session, check, runs, is_patched=bool(batch.commit)))
            overlay = Overlay.of_patch(check.patch) if batch.commit and check.patch else None
        else:
            raise NotFound(f"{batch.check} is no longer wanted")
        keys = {task.bug.meta.suite for task in tasks}
        archives = session.execute(
            select(ProjectRow.key, ProjectRow.archive).where(ProjectRow.key.in_(keys - {None}))
        )
        projects = {key: base64.b64encode(archive).decode() for key, archive in archives}
        commits = dict(session.execute(select(ModelCommitRow.name, ModelCommitRow.commit)).all())
    pins = ({name: commits[name] for name in task.bug.meta.models if name in commits} for task in tasks)
    tasks = [task.model_copy(update={"model_commits": its}) for task, its in zip(tasks, pins, strict=True)]
    return Job(build=batch.build, tasks=tasks, overlay=overlay, projects=projects)


def _tasks(session: Session, settings: Settings, batch: Batch, runs: Sequence[PlannedRun]) -> Iterator[Task]:
    query = select(BugRow, SummaryRow.failures, SummaryRow.signature).join(SummaryRow)
    rows = {
        row[0].id: row for row in session.execute(query.where(BugRow.id.in_({run.bug_id for run in runs})))
    }
    explains, varies = (batch.priority[0] == each for each in (Urgency.EXPLANATION, Urgency.VARIATION))
    for bug_id, fresh, is_first, probe in runs:
        row, seen, signature = rows[bug_id]
        yield Task(
            bug=row.bug,
            fresh=fresh,
            timed=is_first,
            reuses_kernels=is_first
            and not _is_timed(bug_id, batch.build.version, settings.kernels.timed_every),
            layered=[Failure(kind, text) for kind, text, _ in seen] if is_first else None,
            probe=probe,
            needs_sandbox=not is_bundled(row.bug),
            explain_for=settings.explanations.budget if explains else None,
            explains=signature if explains else None,
            vary=VariantBudget(count=settings.variants.count, seconds=settings.variants.budget)
            if varies
            else None,
        )


def _check_tasks(
    session: Session, check: CheckRow, runs: Sequence[PlannedRun], is_patched: bool
) -> Iterator[Task]:
    for run in runs:
        item = session.get_one(CheckItemRow, (check.id, run.bug_id))
        is_first = len(item.needs) == 1 and all(
            each["patched"] != is_patched for each in item.attempts.values()
        )
        yield Task(
            bug=bug_of(session, check, item),
            fresh=run.fresh,
            reuses_kernels=is_first,
            layered=[] if check.patch is None else None,
            check=check.id,
            needs_sandbox=True,
        )


def _is_timed(bug_id: str, version: str, every: int) -> bool:
    """Say whether a bug's compile time is taken on a build. Bugs take turns, so that nights cost alike."""
    day = version_key(version).dev
    return day is None or (zlib.crc32(bug_id.encode()) + day) % every == 0
