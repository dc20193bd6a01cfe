"""Stores what workers and indexes report. Storing anything twice changes nothing."""

import hashlib
import json

from sqlalchemy import select
from sqlalchemy.orm import Session

from compilewatch_common.jobs import Result
from compilewatch_common.settings import ChannelSettings
from compilewatch_server.discovery import Listed
from compilewatch_server.history.loading import refresh_standings
from compilewatch_server.models import BugRow, BuildRow, ChannelRow, EnvironmentRow, RunRow, now


def store_result(session: Session, result: Result) -> None:
    if add_run(session, result, imported=False):
        refresh_standings(session, session.get_one(BugRow, result.bug))


def add_run(session: Session, result: Result, imported: bool) -> bool:
    """False if the run was there already. The caller refreshes the bug's standings."""
    if session.get(RunRow, result.id):
        return False
    build = session.scalars(select(BuildRow).filter_by(channel=result.channel, version=result.build)).one()
    build.commit = build.commit or result.environment.commit
    facts = result.environment.model_dump()
    key = hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:32]
    session.add(
        RunRow(
            **result.model_dump(exclude={"bug", "channel", "build", "environment"}),
            bug_id=result.bug,
            build=build,
            environment=session.merge(EnvironmentRow(id=key, facts=facts)),
            platform=result.environment.platform,
            hardware=result.environment.hardware,
            imported=imported,
        )
    )
    return True


def store_listing(session: Session, channel: ChannelSettings, listing: list[Listed]) -> None:
    """A build that has left the index, or was yanked, is remembered but no longer planned."""
    row = _polled(session, channel)
    row.reached_at, row.problem = row.polled_at, None
    known = {b.version: b for b in session.scalars(select(BuildRow).filter_by(channel=channel.name))}
    for listed in listing:
        build = known.pop(listed.spec.version, None) or BuildRow(
            channel=channel.name, version=listed.spec.version
        )
        build.index, build.listed = listed.spec.index, True
        build.wheels = [wheel.model_dump() for wheel in listed.spec.wheels]
        build.published_at = listed.published_at or build.published_at
        session.add(build)
    for build in known.values():
        build.listed = False


def store_unreachable(session: Session, channel: ChannelSettings, problem: str) -> None:
    _polled(session, channel).problem = problem


def _polled(session: Session, channel: ChannelSettings) -> ChannelRow:
    row = session.merge(ChannelRow(name=channel.name, device=channel.device, polled_at=now()))
    session.flush()
    return row
