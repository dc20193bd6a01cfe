"""Looks at each channel's index, and stores what it lists."""

import logging

from compilewatch_common.settings import ChannelSettings
from compilewatch_server import ingest
from compilewatch_server.discovery import Listed, Unreachable, discover
from compilewatch_server.service import Service

log = logging.getLogger(__name__)

_UNREACHABLE_RETRY_SECONDS = 60


class Poller:
    def __init__(self, service: Service) -> None:
        self.problems: dict[str, str] = {}
        """By channel, why its last poll failed."""
        self.polled: set[str] = set()
        self._service = service

    def step(self, channel: ChannelSettings) -> float:
        """Polls, and returns the seconds until the next poll."""
        self.poll(channel)
        interval = self._service.settings.poll_interval
        return min(interval, _UNREACHABLE_RETRY_SECONDS) if channel.name in self.problems else interval

    def poll(self, channel: ChannelSettings) -> list[Listed]:
        try:
            listing = discover(channel, self._service.settings.default_index)
        except Unreachable as error:
            if self.problems.get(channel.name) != str(error):
                log.warning("%s is unreachable: %s", channel.name, error)
            self.problems[channel.name], listing = str(error), []
            with self._service.database.write() as session:
                ingest.store_unreachable(session, channel, str(error))
        else:
            self.problems.pop(channel.name, None)
            with self._service.database.write() as session:
                ingest.store_listing(session, channel, listing)
        self.polled.add(channel.name)
        self._service.news.set()
        return listing
