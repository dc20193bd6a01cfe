"""One machine's loop: plans, and hands each job to the worker in this process."""

import logging
from collections.abc import Callable, Sequence

from sqlalchemy import update

from compilewatch_common.jobs import BuildSpec, Job, Reporter, Result
from compilewatch_common.settings import ChannelSettings
from compilewatch_server import activity, ingest
from compilewatch_server.bisection import commits
from compilewatch_server.jobs import MAX_TASKS, make_job
from compilewatch_server.loop import Loop
from compilewatch_server.models import QueueRow, now
from compilewatch_server.planner import Plan, plan
from compilewatch_server.service import Service

log = logging.getLogger(__name__)

WORKER_NAME = "local"

RunJob = Callable[[Job, Reporter], None]


class Dispatcher(Loop):
    def __init__(
        self,
        service: Service,
        run_job: RunJob,
        channels: Sequence[ChannelSettings],
        versions: Sequence[str] = (),
        backfills: bool = True,
    ) -> None:
        super().__init__(service, channels, versions, backfills)
        self._run_job = run_job
        self._warm: BuildSpec | None = None
        self._doing = ""

    def work(self) -> Plan:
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
            log.info("%s  %s  %s", place, result.bug, result.brief)
        elif result.reason != self._doing:
            log.warning("%s  %s  infra: %s", place, result.bug, result.reason)

    def progress(self, text: str) -> None:
        self._doing = text
        self._heartbeat()
        log.info("%s", text)

    def _start_helpers(self) -> None:
        self._service.repeat("heartbeat", self._heartbeat)

    def _heartbeat(self) -> float:
        with self._service.database.write() as session:
            activity.report(session, WORKER_NAME, (c.device for c in self._scope.channels), self._doing)
        return activity.HEARTBEAT_SECONDS
