"""Looks at each channel's index, and stores what it lists."""

import logging
import re
import threading

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from compilewatch_common.settings import ChannelSettings, Settings
from compilewatch_common.targets import Wheel
from compilewatch_common.versions import version_key
from compilewatch_server.db.engine import Database
from compilewatch_server.db.models import BuildRow, ChangeRow, ChannelRow, WorkerRow, now
from compilewatch_server.store.bugs import mark_for_assessment
from compilewatch_server.work.discovery import Listed, Unreachable, discover
from compilewatch_server.work.source import Scope

log = logging.getLogger(__name__)

_UNREACHABLE_RETRY_SECONDS = 60


class Poller:
    def __init__(
        self, database: Database, settings: Settings, wake: threading.Event, is_remote: bool
    ) -> None:
        self.problems: dict[str, str] = {}
        """By channel, why its last poll failed."""
        self.polled: set[str] = set()
        self._is_remote = is_remote
        """Whether builds are for remote workers, whose architectures may differ from ours."""
        self._database, self._settings, self._wake = database, settings, wake

    def step(self, channel: ChannelSettings) -> float:
        """Poll, and return the seconds until the next poll."""
        self.poll(channel)
        interval = self._settings.poll_interval
        return min(interval, _UNREACHABLE_RETRY_SECONDS) if channel.name in self.problems else interval

    def poll(self, channel: ChannelSettings) -> list[Listed]:
        try:
            listing = discover(channel, self._settings.default_index, self._machines(channel))
        except Unreachable as error:
            if self.problems.get(channel.name) != str(error):
                log.warning("%s is unreachable: %s", channel.name, error)
            self.problems[channel.name], listing = str(error), []
            with self._database.write() as session:
                row = _polled(session, channel)
                row.problem = error.brief
                row.reached_at = row.polled_at if error.has_answered else row.reached_at
        else:
            self.problems.pop(channel.name, None)
            with self._database.write() as session:
                store_listing(session, channel, listing)
        self.polled.add(channel.name)
        self._wake.set()
        return listing

    def forget_others(self, scope: Scope) -> None:
        """Drop the problems of the channels that no process polls any more."""
        with self._database.write() as session:
            names = [*scope.names, *left_to_others(session, self._settings, scope)]
            session.execute(update(ChannelRow).where(ChannelRow.name.not_in(names)).values(problem=None))

    def _machines(self, channel: ChannelSettings) -> set[str]:
        with self._database.read() as session:
            known = session.scalars(select(WorkerRow.machine).filter_by(devices=channel.device))
            return set(filter(None, known)) if self._is_remote else set()


def left_to_others(session: Session, settings: Settings, scope: Scope) -> set[str]:
    """Name the channels outside a scope that another sweep may look after, taking turns on this database."""
    names = {channel.name for channel in settings.channels(has_gpu=True)}
    if scope.device:
        names.update(session.scalars(select(ChannelRow.name).where(ChannelRow.device != scope.device)))
    return names - set(scope.names)


def store_listing(session: Session, channel: ChannelSettings, listing: list[Listed]) -> None:
    """Store a channel's builds. One that has left the index is remembered, and run only for a bisection."""
    row = _polled(session, channel)
    previous, row.reached_at, row.problem = row.reached_at, row.polled_at, None
    if listing and channel.device == "cuda":
        variant = re.search(r"\+(cu\d+)", listing[-1].spec.wheels[0].filename)
        row.variant = variant[1] if variant else None
    known = {b.version: b for b in session.scalars(select(BuildRow).filter_by(channel=channel.name))}
    arrivals = []
    for listed in listing:
        build = known.pop(listed.spec.version, None) or BuildRow(
            channel=channel.name, version=listed.spec.version, absent_at=previous
        )
        if not build.wheels:
            arrivals.append(version_key(build.version))
        elif set(map(_content, listed.spec.wheels)) - {_content(Wheel(**wheel)) for wheel in build.wheels}:
            build.retry_from = row.polled_at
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
        mark_for_assessment(session, reopened)


def _content(wheel: Wheel) -> tuple[object, ...]:
    """Return what tells one wheel from another, as far as its index says."""
    return wheel.filename, wheel.sha256, wheel.size


def _polled(session: Session, channel: ChannelSettings) -> ChannelRow:
    row = session.merge(ChannelRow(name=channel.name, device=channel.device, polled_at=now()))
    session.flush()
    return row
