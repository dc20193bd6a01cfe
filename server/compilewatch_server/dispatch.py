"""One machine's loop: polls the channels, plans, and hands each job to the worker in this process."""

import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import timedelta
from functools import partial

from sqlalchemy import update

from compilewatch_common.errors import CompilewatchError
from compilewatch_common.jobs import BuildSpec, Job, Reporter, Result
from compilewatch_common.settings import ChannelSettings
from compilewatch_common.wheels import download_size, shown_size
from compilewatch_server import activity, ingest
from compilewatch_server.bisection import commits
from compilewatch_server.discovery import Listed
from compilewatch_server.jobs import MAX_TASKS, make_job
from compilewatch_server.models import QueueRow, now
from compilewatch_server.planner import QUICK_RETRIES, Plan, Scope, plan
from compilewatch_server.polling import Poller
from compilewatch_server.service import Service
from compilewatch_server.versions import pick_version

log = logging.getLogger(__name__)

WORKER_NAME = "local"
_IDLE_SECONDS = 5
"""Another process, serving pages beside this one, may have stored a request."""

RunJob = Callable[[Job, Reporter], None]


class Dispatcher:
    def __init__(
        self,
        service: Service,
        run_job: RunJob,
        channels: Sequence[ChannelSettings],
        versions: Sequence[str] = (),
        backfills: bool = True,
    ) -> None:
        self._service = service
        self._run_job = run_job
        self._scope = Scope(channels, now(), versions, backfills)
        self._poller = Poller(service)
        self._warm: BuildSpec | None = None
        self._announced: set[tuple[str, str]] = set()
        self._doing = ""

    def sweep(self) -> bool:
        """Does all the work once. False if a channel was unreachable or `infra` remains."""
        self._service.repeat("heartbeat", self._heartbeat)
        with ThreadPoolExecutor(max(1, len(self._scope.channels))) as pool:
            polls = [pool.submit(self._poller.poll, channel) for channel in self._scope.channels]
            if self._scope.versions:
                self._require_versions([listed for poll in polls for listed in poll.result()])
            wait(polls, timeout=5)
            while not all(poll.done() for poll in polls):
                self.work()
                self._service.news.wait(_IDLE_SECONDS)
        for poll in polls:
            poll.result()
        outstanding = self.finish()
        if outstanding.retries:
            log.warning("%d runs are still `infra`", len(outstanding.retries))
        return not (self._poller.problems or outstanding.retries)

    def finish(self) -> Plan:
        """Works until nothing is left but `infra` that has used up its quick retries."""
        while True:
            outstanding = self.work()
            pause = min(outstanding.retries) - now() if outstanding.retries else timedelta.max
            if pause > max(QUICK_RETRIES) or self._service.stopping.wait(pause.total_seconds()):
                return outstanding

    def start(self) -> None:
        """Polls and works in the background until the service stops. Each channel has its own thread."""
        for channel in self._scope.channels:
            self._service.repeat(channel.name, partial(self._poller.step, channel))
        self._service.repeat("heartbeat", self._heartbeat)
        self._service.repeat("worker", self._work_step)

    def work(self) -> Plan:
        """Runs jobs until none is due."""
        service = self._service
        while True:
            service.news.clear()
            service.assess()
            if not self._scope.versions and commits.advance(service):
                continue
            with service.database.read() as session:
                outstanding = plan(session, self._scope, now(), self._warm)
            with service.database.write() as session:
                activity.publish_queue(session, outstanding.batches)
            if not outstanding.batches or service.stopping.is_set():
                is_looking = self._scope.backfills and len(self._poller.polled) < len(self._scope.channels)
                self._doing = "Looking for builds" if is_looking else ""
                self._heartbeat()
                return outstanding
            batch = outstanding.batches[0]
            self._announce([each.build for each in outstanding.batches])
            self._warm = batch.build
            self._run_job(make_job(service, batch, batch.wishes[:MAX_TASKS]), self)

    def result(self, result: Result) -> None:
        if self._service.stopping.is_set():
            return  # It was cut short, and is planned again at the next start.
        with self._service.database.write() as session:
            if ingest.store_results(session, [result]).added:
                session.execute(update(QueueRow).filter_by(position=0).values(runs=QueueRow.runs - 1))
        self._service.assess()
        place = f"{result.channel} {result.build}" + (f" at {result.overlay:.12}" if result.overlay else "")
        if result.verdict != "infra":
            detail = "" if result.verdict == "pass" else f": {result.reason[:120]}"
            log.info("%s  %s  %s%s", place, result.bug, result.verdict, detail)
        elif result.reason != self._doing:
            log.warning("%s  %s  infra: %s", place, result.bug, result.reason)

    def progress(self, text: str) -> None:
        self._doing = text
        self._heartbeat()
        log.info("%s", text)

    def _heartbeat(self) -> float:
        with self._service.database.write() as session:
            activity.report(session, WORKER_NAME, (c.device for c in self._scope.channels), self._doing)
        return activity.HEARTBEAT_SECONDS

    def _work_step(self) -> float:
        retries = self.work().retries
        seconds = (min(retries) - now()).total_seconds() if retries else _IDLE_SECONDS
        self._service.news.wait(min(seconds, _IDLE_SECONDS))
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
