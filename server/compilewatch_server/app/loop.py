"""What planning for one machine and for a fleet have in common: polling, and working until it is done."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import timedelta
from functools import partial

from compilewatch_common.errors import CompilewatchError
from compilewatch_common.jobs import BuildSpec
from compilewatch_common.settings import ChannelSettings
from compilewatch_common.wheels import download_size, shown_size
from compilewatch_server.analysis.versions import pick_version
from compilewatch_server.app.service import Service
from compilewatch_server.db.models import now
from compilewatch_server.scheduling.discovery import Listed
from compilewatch_server.scheduling.planner import QUICK_RETRIES, Plan, Scope
from compilewatch_server.scheduling.polling import Poller

log = logging.getLogger(__name__)

_IDLE_SECONDS = 5
"""Another process, serving pages beside this one, may have stored a request."""


class Loop(ABC):
    def __init__(
        self,
        service: Service,
        channels: Sequence[ChannelSettings],
        versions: Sequence[str] = (),
        backfills: bool = True,
    ) -> None:
        self._service = service
        self._scope = Scope(channels, now(), versions, backfills)
        self._poller = Poller(service.database, service.settings, service.wake)
        self._announced: set[tuple[str, str]] = set()

    @abstractmethod
    def work(self) -> Plan:
        """Have jobs run until none is due."""

    @abstractmethod
    def _start_helpers(self) -> None:
        """Start the threads that `work` needs beside it."""

    def sweep(self) -> bool:
        """Do all the work once. Return False if a channel was unreachable or `infra` remains."""
        self._start_helpers()
        with ThreadPoolExecutor(max(1, len(self._scope.channels))) as pool:
            polls = [pool.submit(self._poller.poll, channel) for channel in self._scope.channels]
            if self._scope.versions:
                self._require_versions([listed for poll in polls for listed in poll.result()])
            wait(polls, timeout=5)
            while not all(poll.done() for poll in polls):
                self.work()
                self._service.wake.wait(_IDLE_SECONDS)
        for poll in polls:
            poll.result()
        outstanding = self.finish()
        if outstanding.retries:
            log.warning("%d runs are still `infra`", len(outstanding.retries))
        return not (self._poller.problems or outstanding.retries)

    def finish(self) -> Plan:
        """Work until nothing is left but `infra` that has used up its quick retries."""
        while True:
            outstanding = self.work()
            pause = min(outstanding.retries) - now() if outstanding.retries else timedelta.max
            if pause > max(QUICK_RETRIES) or self._service.stopping.wait(pause.total_seconds()):
                return outstanding

    def start(self) -> None:
        """Poll and work in the background until the service stops. Each channel has its own thread."""
        for channel in self._scope.channels:
            self._service.repeat(channel.name, partial(self._poll_step, channel))
        self._start_helpers()
        self._service.repeat("planner", self._work_step)

    def _poll_step(self, channel: ChannelSettings) -> float:
        return self._poller.step(channel)

    def _work_step(self) -> float:
        retries = self.work().retries
        seconds = (min(retries) - now()).total_seconds() if retries else _IDLE_SECONDS
        self._service.wake.wait(min(seconds, _IDLE_SECONDS))
        return 0

    def _announce(self, builds: list[BuildSpec]) -> None:
        for name in {build.channel for build in builds}:
            new = {
                b.version: b for b in builds if b.channel == name and (name, b.version) not in self._announced
            }
            if new:
                shown = shown_size(sum(download_size(build.wheels[0]) for build in new.values()))
                log.info("%s: %d builds to run; up to about %s to download", name, len(new), shown)
        self._announced |= {(build.channel, build.version) for build in builds}

    def _require_versions(self, listing: list[Listed]) -> None:
        offered = [listed.spec.version for listed in listing]
        for text in self._scope.versions:
            if pick_version(text, offered) is None:
                raise CompilewatchError(f"no channel that answered offers torch {text}")
