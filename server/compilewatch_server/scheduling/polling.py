"""Looks at each channel's index, and stores what it lists."""

import logging
import threading

from sqlalchemy import select
from sqlalchemy.orm import Session

from compilewatch_common.settings import ChannelSettings, Settings
from compilewatch_server.analysis.versions import version_key
from compilewatch_server.db.engine import Database
from compilewatch_server.db.models import BuildRow, ChangeRow, ChannelRow, now
from compilewatch_server.scheduling.discovery import Listed, Unreachable, discover
from compilewatch_server.store.ingest import mark_for_assessment

log = logging.getLogger(__name__)

_UNREACHABLE_RETRY_SECONDS = 60


class Poller:
    def __init__(self, database: Database, settings: Settings, wake: threading.Event) -> None:
        self.problems: dict[str, str] = {}
        """By channel, why its last poll failed."""
        self.polled: set[str] = set()
        self._database, self._settings, self._wake = database, settings, wake

    def step(self, channel: ChannelSettings) -> float:
        """Poll, and return the seconds until the next poll."""
        self.poll(channel)
        interval = self._settings.poll_interval
        return min(interval, _UNREACHABLE_RETRY_SECONDS) if channel.name in self.problems else interval

    def poll(self, channel: ChannelSettings) -> list[Listed]:
        try:
            listing = discover(channel, self._settings.default_index)
        except Unreachable as error:
            if self.problems.get(channel.name) != str(error):
                log.warning("%s is unreachable: %s", channel.name, error)
            self.problems[channel.name], listing = str(error), []
            with self._database.write() as session:
                _polled(session, channel).problem = str(error)
        else:
            self.problems.pop(channel.name, None)
            with self._database.write() as session:
                store_listing(session, channel, listing)
        self.polled.add(channel.name)
        self._wake.set()
        return listing


def store_listing(session: Session, channel: ChannelSettings, listing: list[Listed]) -> None:
    """Store a channel's builds. One that has left the index is remembered, and run only for a bisection."""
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
        mark_for_assessment(session, reopened)


def _polled(session: Session, channel: ChannelSettings) -> ChannelRow:
    row = session.merge(ChannelRow(name=channel.name, device=channel.device, polled_at=now()))
    session.flush()
    return row
