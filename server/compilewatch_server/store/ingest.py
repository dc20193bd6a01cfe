"""Stores what workers and indexes report. Storing anything twice changes nothing."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from sqlalchemy import insert, select, tuple_
from sqlalchemy.orm import Session, defer

from compilewatch_common.jobs import Environment, Result
from compilewatch_server.db.models import (
    BugRow,
    BuildRow,
    CommitRunRow,
    DigestAliasRow,
    EnvironmentRow,
    ExplanationRow,
    ModelCommitRow,
    RunRow,
    VariationRow,
    now,
)
from compilewatch_server.db.models.records import STILL_BLIND
from compilewatch_server.store import checks, logs, problems, suites
from compilewatch_server.store.bugs import mark_for_assessment
from compilewatch_server.store.explanations import GraphContent, add_explanation, add_graph_contents
from compilewatch_server.store.variations import add_variation

_NOT_COLUMNS = {"bug", "channel", "build", "overlay", "is_echo", "environment", "log"}
_NOT_COLUMNS |= {"operators", "dtypes", "explanation", "explains", "variants", "check", "collected"}


class Stored(NamedTuple):
    added: int
    known: int
    refused: int
    """They name a bug or a build that this database has never had."""


def store_results(
    session: Session, results: Sequence[Result], imported: bool = False, marks: bool = True
) -> Stored:
    """Store results and mark their bugs for assessment, which takes far longer and so is done apart."""
    checked = sum(
        checks.add_result(session, each) or suites.add_listing(session, each)
        for each in results
        if each.check and not each.is_echo
    )
    new = {result.id: result for result in results if not (result.is_echo or result.check)}
    for table in (RunRow, CommitRunRow, ExplanationRow, VariationRow):
        for known in session.scalars(select(table.id).where(table.id.in_(new))).all():
            del new[known]
    bugs = set(session.scalars(select(BugRow.id).where(BugRow.id.in_({r.bug for r in new.values()}))))
    builds = _builds(session, {(r.channel, r.build) for r in new.values()})
    usable = [r for r in new.values() if r.bug in bugs and (r.channel, r.build) in builds]
    rows: dict[type[RunRow | CommitRunRow], list[dict[str, Any]]] = {}
    runs = [result for result in usable if not result.is_study]
    environments = _store_environments(session, [result.environment for result in runs])
    log_ids = logs.store(session, [result.log for result in runs])
    aliases = dict(session.execute(select(DigestAliasRow.digest, DigestAliasRow.stored_as)).all())
    for result, environment_id, log_id in zip(runs, environments, log_ids, strict=True):
        build = builds[result.channel, result.build]
        platform, hardware = result.environment.platform, result.environment.hardware
        row = result.model_dump(exclude=_NOT_COLUMNS) | {
            "bug_id": result.bug,
            "build_id": build.id,
            "environment_id": environment_id,
            "log_id": log_id,
            "platform": aliases.get(platform, platform),
            "hardware": aliases.get(hardware, hardware),
            "imported": imported,
        }
        if result.overlay:
            rows.setdefault(CommitRunRow, []).append(row | {"commit": result.overlay})
        else:
            rows.setdefault(RunRow, []).append(row)
            build.commit = build.commit or result.environment.commit
            if not imported:
                _note_trouble(build, result)
    for table, values in rows.items():
        session.execute(insert(table).execution_options(render_nulls=True), values)
    for result in (each for each in usable if each.explanation):
        add_explanation(session, result, builds[result.channel, result.build].id)
    for result in (each for each in usable if each.variants):
        add_variation(session, result, builds[result.channel, result.build].id, imported)
    add_graph_contents(session, (GraphContent(r.bug, r.revision, r.operators, r.dtypes) for r in runs))
    if not imported:
        _keep_model_commits(session, usable)
        problems.note_sandbox(session, usable)
    if marks:
        mark_for_assessment(session, {result.bug for result in usable})
    return Stored(len(usable) + checked, len(results) - len(new) - checked, len(new) - len(usable))


def _note_trouble(build: BuildRow, result: Result) -> None:
    """Keep on the build what its latest result says of the whole of it."""
    if result.verdict == "infra" and result.trouble in (None, "package", "sandbox"):
        return
    build.build_error = result.build_error or (result.reason if result.trouble == "broken" else None)
    if build.blind_until != STILL_BLIND:
        build.trouble, build.trouble_reason = result.trouble, result.reason if result.trouble else None
    if build.trouble or build.build_error:
        build.troubled_at = now()


def _keep_model_commits(session: Session, results: Iterable[Result]) -> None:
    for name, commit in (pair for result in results for pair in result.environment.models.items()):
        if session.get(ModelCommitRow, name) is None:
            session.add(ModelCommitRow(name=name, commit=commit))


def _builds(session: Session, places: set[tuple[str, str]]) -> dict[tuple[str, str], BuildRow]:
    query = select(BuildRow).options(defer(BuildRow.wheels), defer(BuildRow.tally))
    rows = session.scalars(query.where(tuple_(BuildRow.channel, BuildRow.version).in_(places)))
    return {(row.channel, row.version): row for row in rows}


def _store_environments(session: Session, environments: list[Environment]) -> list[str]:
    # Without models, an environment keeps the id that the first release gave it.
    facts = [each.model_dump(exclude=None if each.models else {"models"}) for each in environments]
    keys = [hashlib.sha256(json.dumps(each, sort_keys=True).encode()).hexdigest()[:32] for each in facts]
    for key, each in dict(zip(keys, facts, strict=True)).items():
        session.merge(EnvironmentRow(id=key, facts=each))
    session.flush()
    return keys
