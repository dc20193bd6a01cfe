"""Stores runs. Storing one twice changes nothing."""

import hashlib
import json
import uuid
from collections.abc import Iterable, Sequence
from typing import Any

from pydantic import AwareDatetime, Field
from sqlalchemy import insert, select, tuple_
from sqlalchemy.orm import Session, defer

from compilewatch_common.outcomes import Environment, Outcome
from compilewatch_common.vocabulary import HARNESS_VERSION
from compilewatch_server.db.models import (
    BuildRow,
    CommitRunRow,
    DigestAliasRow,
    EnvironmentRow,
    ModelCommitRow,
    RunRow,
    now,
)
from compilewatch_server.db.models.records import STILL_BLIND
from compilewatch_server.store import logs, problems
from compilewatch_server.store.bugs import mark_for_assessment
from compilewatch_server.store.explanations import GraphContent, add_graph_contents

_NOT_COLUMNS = {"type", "bug", "channel", "build", "commit", "environment", "log", "operators", "dtypes"}


class NewRun(Outcome, extra="forbid"):
    """An attempt at a bug, as it is stored."""

    id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    bug: str
    revision: str
    channel: str
    build: str
    commit: str | None = None
    """The commit that was laid over the build."""
    probe: bool = False
    harness_version: int = HARNESS_VERSION
    finished_at: AwareDatetime = Field(default_factory=now)


def store_runs(session: Session, given: Sequence[NewRun], imported: bool = False) -> int:
    """Store the runs that are new, and return how many those are.

    Their bugs are marked for assessment, which takes far longer and so is done apart. An import marks them
    itself, once it has ended.
    """
    new = {run.id: run for run in given}
    for table in (RunRow, CommitRunRow):
        for known in session.scalars(select(table.id).where(table.id.in_(new))).all():
            del new[known]
    runs, builds = list(new.values()), _builds(session, {(run.channel, run.build) for run in new.values()})
    rows: dict[type[RunRow | CommitRunRow], list[dict[str, Any]]] = {}
    environments = _store_environments(session, [run.environment for run in runs])
    log_ids = logs.store(session, [run.log for run in runs])
    aliases = dict(session.execute(select(DigestAliasRow.digest, DigestAliasRow.stored_as)).all())
    for run, environment_id, log_id in zip(runs, environments, log_ids, strict=True):
        build = builds[run.channel, run.build]
        platform, hardware = run.environment.platform, run.environment.hardware
        row = run.model_dump(exclude=_NOT_COLUMNS) | {
            "bug_id": run.bug,
            "build_id": build.id,
            "environment_id": environment_id,
            "log_id": log_id,
            "platform": aliases.get(platform, platform),
            "hardware": aliases.get(hardware, hardware),
            "imported": imported,
        }
        if run.commit:
            rows.setdefault(CommitRunRow, []).append(row | {"commit": run.commit})
        else:
            rows.setdefault(RunRow, []).append(row)
            build.commit = build.commit or run.environment.commit
            if not imported:
                _note_trouble(build, run)
    for table, values in rows.items():
        session.execute(insert(table).execution_options(render_nulls=True), values)
    add_graph_contents(session, (GraphContent(r.bug, r.revision, r.operators, r.dtypes) for r in runs))
    if not imported:
        _keep_model_commits(session, runs)
        problems.note_sandbox(session, {run.bug: run for run in runs})
        mark_for_assessment(session, {run.bug for run in runs})
    return len(runs)


def _note_trouble(build: BuildRow, run: NewRun) -> None:
    """Keep on the build what its latest run says of the whole of it."""
    if run.verdict == "infra" and run.trouble in (None, "package", "sandbox"):
        return
    build.build_error = run.build_error or (run.reason if run.trouble == "broken" else None)
    if build.blind_until != STILL_BLIND:
        build.trouble, build.trouble_reason = run.trouble, run.reason if run.trouble else None
    if build.trouble or build.build_error:
        build.troubled_at = now()


def _keep_model_commits(session: Session, runs: Iterable[NewRun]) -> None:
    for name, commit in (pair for run in runs for pair in run.environment.models.items()):
        if session.get(ModelCommitRow, name) is None:
            session.add(ModelCommitRow(name=name, commit=commit))


def _builds(session: Session, places: set[tuple[str, str]]) -> dict[tuple[str, str], BuildRow]:
    query = select(BuildRow).options(defer(BuildRow.wheels), defer(BuildRow.tally))
    rows = session.scalars(query.where(tuple_(BuildRow.channel, BuildRow.version).in_(places)))
    return {(row.channel, row.version): row for row in rows}


def _store_environments(session: Session, environments: list[Environment]) -> list[str]:
    """Store the environments that are new, and return each one's id. Runs mostly share the same objects."""
    keys, facts = {}, {}
    for identity, each in {id(each): each for each in environments}.items():
        # Without models, an environment keeps the id that the first release gave it.
        own = each.model_dump(exclude=None if each.models else {"models"})
        keys[identity] = hashlib.sha256(json.dumps(own, sort_keys=True).encode()).hexdigest()[:32]
        facts[keys[identity]] = own
    known = set(session.scalars(select(EnvironmentRow.id).where(EnvironmentRow.id.in_(facts))))
    session.add_all(EnvironmentRow(id=key, facts=own) for key, own in facts.items() if key not in known)
    session.flush()
    return [keys[id(each)] for each in environments]
