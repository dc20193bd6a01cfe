"""The loop that polls the channels, plans, and hands each job to a worker."""

import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import timedelta
from functools import partial

from compilewatch_common.errors import CompilewatchError
from compilewatch_common.jobs import BuildSpec, Job, Reporter, Result
from compilewatch_common.settings import ChannelSettings
from compilewatch_common.wheels import download_size, shown_size
from compilewatch_server import ingest
from compilewatch_server.discovery import Listed, Unreachable, discover, pick_version
from compilewatch_server.models import now
from compilewatch_server.planner import QUICK_RETRIES, Plan, Scope, plan
from compilewatch_server.service import Service

log = logging.getLogger(__name__)

_UNREACHABLE_RETRY_SECONDS = 60
_IDLE_SECONDS = 60

RunJob = Callable[[Job, Reporter], None]


class Dispatcher:
    def __init__(
        self,
        service: Service,
        run_job: RunJob,
        channels: Sequence[ChannelSettings],
        versions: Sequence[str] = (),
    ) -> None:
        self._service = service
        self._run_job = run_job
        self._scope = Scope(channels, now(), versions)
        self._warm: BuildSpec | None = None
        self._problems: dict[str, str] = {}
        self._unpolled = {channel.name for channel in channels}
        self._announced: set[tuple[str, str]] = set()

    def sweep(self) -> bool:
        """Does all the work once. False if a channel was unreachable or `infra` remains."""
        with ThreadPoolExecutor(max(1, len(self._scope.channels))) as pool:
            polls = [pool.submit(self._poll, channel) for channel in self._scope.channels]
            if self._scope.versions:
                self._require_versions([listed for poll in polls for listed in poll.result()])
            wait(polls, timeout=5)
            while True:
                all_polled = all(poll.done() for poll in polls)
                outstanding = self._work()
                pause = min(outstanding.retries) - now() if outstanding.retries else timedelta.max
                if all_polled and pause > max(QUICK_RETRIES):
                    break
                self._service.news.wait(0.5)
        for poll in polls:
            poll.result()
        if outstanding.retries:
            log.warning("%d runs are still `infra`", len(outstanding.retries))
        return not (self._problems or outstanding.retries)

    def start(self) -> None:
        """Polls and works in the background until the service stops. Each channel has its own thread."""
        for channel in self._scope.channels:
            self._service.repeat(channel.name, partial(self._poll_step, channel))
        self._service.repeat("worker", self._work_step)

    def result(self, result: Result) -> None:
        if self._service.stopping.is_set():
            return  # It was cut short, and is planned again at the next start.
        with self._service.database.write() as session:
            ingest.store_result(session, result)
        activity = self._service.activity
        activity.remaining = max(0, activity.remaining - 1)
        if result.verdict != "infra":
            detail = "" if result.verdict == "pass" else f": {result.reason[:120]}"
            log.info("%s %s  %s  %s%s", result.channel, result.build, result.bug, result.verdict, detail)
        elif result.reason != activity.text:
            log.warning("%s %s  %s  infra: %s", result.channel, result.build, result.bug, result.reason)

    def progress(self, text: str) -> None:
        self._service.activity.text = text
        log.info("%s", text)

    def _work_step(self) -> float:
        retries = self._work().retries
        self._service.activity.text = "Looking for builds" if self._unpolled else ""
        seconds = (min(retries) - now()).total_seconds() if retries else _IDLE_SECONDS
        self._service.news.wait(min(seconds, _IDLE_SECONDS))
        return 0

    def _work(self) -> Plan:
        """Runs jobs until none is due."""
        while True:
            self._service.news.clear()
            with self._service.database.read() as session:
                outstanding = plan(session, self._scope, now(), self._warm)
            self._service.activity.remaining = sum(len(batch.tasks) for batch in outstanding.batches)
            if not outstanding.batches or self._service.stopping.is_set():
                return outstanding
            self._announce([batch.build for batch in outstanding.batches])
            self._warm = outstanding.batches[0].build
            self._run_job(outstanding.batches[0].job(), self)

    def _announce(self, builds: list[BuildSpec]) -> None:
        for name in {build.channel for build in builds}:
            new = [b for b in builds if b.channel == name and (name, b.version) not in self._announced]
            if new:
                shown = shown_size(sum(download_size(build.wheels[0]) for build in new))
                log.info("%s: %d builds to run; up to about %s to download", name, len(new), shown)
        self._announced |= {(build.channel, build.version) for build in builds}

    def _poll_step(self, channel: ChannelSettings) -> float:
        self._poll(channel)
        if channel.name in self._unpolled:
            self._unpolled.discard(channel.name)
            self._service.news.set()
        interval = self._service.settings.poll_interval
        return min(interval, _UNREACHABLE_RETRY_SECONDS) if channel.name in self._problems else interval

    def _poll(self, channel: ChannelSettings) -> list[Listed]:
        try:
            listing = discover(channel, self._service.settings.default_index)
        except Unreachable as error:
            if self._problems.get(channel.name) != str(error):
                log.warning("%s is unreachable: %s", channel.name, error)
            self._problems[channel.name] = str(error)
            with self._service.database.write() as session:
                ingest.store_unreachable(session, channel, str(error))
            return []
        self._problems.pop(channel.name, None)
        with self._service.database.write() as session:
            ingest.store_listing(session, channel, listing)
        self._service.news.set()
        return listing

    def _require_versions(self, listing: list[Listed]) -> None:
        offered = [listed.spec.version for listed in listing]
        for text in self._scope.versions:
            if pick_version(text, offered) is None:
                raise CompilewatchError(f"no channel that answered offers torch {text}")
