"""Turns a batch into the message that a worker needs."""

import base64
import uuid
from typing import Any

from sqlalchemy import select

from compilewatch_common.jobs import Job
from compilewatch_common.targets import Target
from compilewatch_server.db.engine import Database
from compilewatch_server.db.models import (
    ModelCommitRow,
    ProjectRow,
)
from compilewatch_server.work.source import Batch


def make_job(database: Database, batch: Batch[Any]) -> Job:
    """Make the job for a batch. Raise `NotFound` if it is no longer wanted, or cannot be made just now."""
    target = Target(build=batch.build, overlay=batch.source.overlay(batch))
    with database.read() as session:
        tasks = batch.source.tasks(session, batch.build, batch.orders)
        keys = {task.bug.meta.suite for task in tasks} - {None}
        archives = session.execute(select(ProjectRow.key, ProjectRow.archive).where(ProjectRow.key.in_(keys)))
        projects = {key: base64.b64encode(archive).decode() for key, archive in archives}
        commits = dict(session.execute(select(ModelCommitRow.name, ModelCommitRow.commit)).all())
    pins = ({name: commits[name] for name in task.bug.meta.models if name in commits} for task in tasks)
    tasks = [task.model_copy(update={"model_commits": its}) for task, its in zip(tasks, pins, strict=True)]
    return Job(id=uuid.uuid4().hex, target=target, tasks=tasks, projects=projects)
