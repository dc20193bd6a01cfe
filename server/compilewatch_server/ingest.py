"""Stores what workers and indexes report. Storing anything twice changes nothing."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from sqlalchemy import insert, select, tuple_, update
from sqlalchemy.orm import Session, load_only

from compilewatch_common.jobs import Environment, Result
from compilewatch_common.settings import ChannelSettings
from compilewatch_server import logs
from compilewatch_server.discovery import Listed
from compilewatch_server.models import (
    BugRow,
    BuildRow,
    ChangeRow,
    ChannelRow,
    EnvironmentRow,
    RunRow,
    TrialRow,
    now,
)
from compilewatch_server.versions import version_key

_NOT_COLUMNS = {"bug", "channel", "build", "overlay", "is_echo", "environment", "log"}


class Stored(NamedTuple):
    added: int
    known: int
    refused: int
    """They name a bug or a build that this database has never had."""


def store_results(session: Session, results: Sequence[Result], imported: bool = False) -> Stored:
    """Their bugs are marked to be assessed again, which takes far longer and so is done apart."""
    new = {result.id: result for result in results if not result.is_echo}
    for table in (RunRow, TrialRow):
        for known in session.scalars(select(table.id).where(table.id.in_(new))).all():
            del new[known]
    bugs = set(session.scalars(select(BugRow.id).where(BugRow.id.in_({r.bug for r in new.values()}))))
    builds = _builds(session, {(r.channel, r.build) for r in new.values()})
    usable = [r for r in new.values() if r.bug in bugs and (r.channel, r.build) in builds]
    rows: dict[type[RunRow | TrialRow], list[dict[str, Any]]] = {}
    environments = _store_environments(session, [result.environment for result in usable])
    log_ids = logs.store(session, [result.log for result in usable])
    for result, environment_id, log_id in zip(usable, environments, log_ids, strict=True):
        build = builds[result.channel, result.build]
        row = result.model_dump(exclude=_NOT_COLUMNS) | {
            "bug_id": result.bug,
            "build_id": build.id,
            "environment_id": environment_id,
            "log_id": log_id,
            "platform": result.environment.platform,
            "hardware": result.environment.hardware,
            "imported": imported,
        }
        if result.overlay:
            rows.setdefault(TrialRow, []).append(row | {"commit": result.overlay})
        else:
            rows.setdefault(RunRow, []).append(row)
            build.commit = build.commit or result.environment.commit
    for table, values in rows.items():
        session.execute(insert(table).execution_options(render_nulls=True), values)
    mark_news(session, {result.bug for result in usable})
    return Stored(len(usable), len(results) - len(new), len(new) - len(usable))


def mark_news(session: Session, bug_ids: Iterable[str]) -> None:
    """Asks for the bugs to be assessed again."""
    raised = update(BugRow).where(BugRow.id.in_(bug_ids)).values(news=BugRow.news + 1)
    session.execute(raised.execution_options(synchronize_session=False))


def _builds(session: Session, places: set[tuple[str, str]]) -> dict[tuple[str, str], BuildRow]:
    query = select(BuildRow).options(load_only(BuildRow.channel, BuildRow.version, BuildRow.commit))
    rows = session.scalars(query.where(tuple_(BuildRow.channel, BuildRow.version).in_(places)))
    return {(row.channel, row.version): row for row in rows}


def _store_environments(session: Session, environments: list[Environment]) -> list[str]:
    facts = [environment.model_dump() for environment in environments]
    keys = [hashlib.sha256(json.dumps(each, sort_keys=True).encode()).hexdigest()[:32] for each in facts]
    for key, each in dict(zip(keys, facts, strict=True)).items():
        session.merge(EnvironmentRow(id=key, facts=each))
    session.flush()
    return keys


def store_listing(session: Session, channel: ChannelSettings, listing: list[Listed]) -> None:
    """A build that has left the index, or was yanked, is remembered and run only for a bisection."""
    row = _polled(session, channel)
    previous, row.reached_at, row.problem = row.reached_at, row.polled_at, None
    known = {b.version: b for b in session.scalars(select(BuildRow).filter_by(channel=channel.name))}
    arrivals = []
    for listed in listing:
        build = known.pop(listed.spec.version, None) or BuildRow(
            channel=channel.name, version=listed.spec.version, absent_at=previous
        )
        if not build.wheels:
            arrivals.append(version_key(build.version))
        build.index, build.listed = listed.spec.index, True
        build.wheels = [wheel.model_dump() for wheel in listed.spec.wheels]
        build.published_at = listed.published_at or build.published_at
        session.add(build)
    for build in known.values():
        build.listed = False
    if arrivals:
        # A build that falls inside a change lets it be narrowed further.
        ranges = select(ChangeRow.bug_id, ChangeRow.before, ChangeRow.after).filter_by(channel=channel.name)
        reopened = {
            bug_id
            for bug_id, low, high in session.execute(ranges)
            if any(version_key(low) <= arrival <= version_key(high) for arrival in arrivals)
        }
        mark_news(session, reopened)


def store_unreachable(session: Session, channel: ChannelSettings, problem: str) -> None:
    _polled(session, channel).problem = problem


def _polled(session: Session, channel: ChannelSettings) -> ChannelRow:
    row = session.merge(ChannelRow(name=channel.name, device=channel.device, polled_at=now()))
    session.flush()
    return row
