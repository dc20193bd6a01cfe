"""One machine's loop: plans, and hands each job to the worker in this process."""

import logging
from collections.abc import Callable, Sequence

from sqlalchemy import select
from sqlalchemy.exc import OperationalError

from compilewatch_common.errors import NotFound
from compilewatch_common.jobs import BuildSpec, Job, Reporter, Result, own_error
from compilewatch_common.settings import ChannelSettings
from compilewatch_server.analysis.bug_analysis import Urgency
from compilewatch_server.app.loop import IDLE_SECONDS, PATIENCE_SECONDS, Loop, unanswered
from compilewatch_server.app.service import Service
from compilewatch_server.bisection.spans import Unavailable
from compilewatch_server.db.models import BugRow, now
from compilewatch_server.scheduling.jobs import MAX_TASKS, make_job
from compilewatch_server.scheduling.planner import Batch, Plan, plan, queue_rows
from compilewatch_server.store import activity, checks, ingest, problems, queue

log = logging.getLogger(__name__)

WORKER_NAME = "local"

RunJob = Callable[[Job, Reporter], None]


class _GiveWay(Exception):
    """Ends a job of backfill early, for a check that someone is waiting for."""


class LocalLoop(Loop):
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
        self._reported: set[str] = set()
        """The bugs of the present job that have had a result."""
        self._gives_way, self._began = False, now()

    def work(self) -> Plan:
        service = self._service
        while not service.stopping.is_set():
            service.wake.clear()
            service.assess()
            is_settled = self._advancing.ask(0 if self._advancing.is_busy else PATIENCE_SECONDS)
            advanced = self._advanced
            with service.database.read() as session:
                outstanding = plan(session, self._scope, now(), self._warm)
                input_version = dict(session.execute(select(BugRow.id, BugRow.input_version)).all())
            with service.database.write() as session:
                queue.publish(session, queue_rows(outstanding.batches))
            self._announce([each.build for each in outstanding.batches])
            batches = (unanswered(batch, input_version, advanced) for batch in outstanding.batches)
            if batch := next((each for each in batches if each.runs and self._has_overlay(each)), None):
                self._run(batch)
                continue
            is_looking = self._scope.backfills and len(self._poller.polled) < len(self._scope.channels)
            is_done = is_settled and not outstanding.batches
            self._doing = "Looking for builds" if is_looking else "" if is_done else "Looking up commits"
            self._heartbeat()
            if is_done:
                return outstanding
            service.wake.wait(IDLE_SECONDS)
        return Plan()

    def _run(self, batch: Batch) -> None:
        service = self._service
        most = service.settings.jobs if batch.is_study else MAX_TASKS
        try:
            job = make_job(service.database, service.settings, service.coordinator, batch, batch.runs[:most])
        except Unavailable as problem:
            log.warning("The search for a commit is put off: %s", problem)
            return
        except NotFound:
            return
        if batch.check:
            with service.database.write() as session:
                checks.mark_running(session, [batch.check])
        self._warm, self._gives_way = batch.build, batch.priority[0] == Urgency.BACKFILL
        self._began = now()
        self._reported.clear()
        try:
            self._run_job(job, self)
        except _GiveWay:
            pass
        except OperationalError:
            raise  # The database is away or full, which is no task's fault.
        except Exception as error:
            # As `infra` they wait their turn. Otherwise this job would come first in every plan.
            log.exception("The job on %s %s failed", job.build.channel, job.build.version)
            self._gives_way = False
            for task in (each for each in job.tasks if each.bug.id not in self._reported):
                self.result(job.result(task, own_error(error)))

    def result(self, result: Result) -> None:
        if self._service.stopping.is_set():
            return  # It was cut short, and is planned again at the next start.
        self._reported.add(result.bug)
        try:
            is_overtaken = self._store(result)
        except OperationalError:
            raise
        except Exception as error:
            log.exception("The result of %s could not be stored", result.bug)
            result = result.model_copy(update=dict(own_error(error)))
            is_overtaken = self._store(result)
        self._service.assess()
        place = f"{result.channel} {result.build}" + (f" at {result.overlay:.12}" if result.overlay else "")
        place += f" for check {result.check}" if result.check and result.check != result.bug else ""
        if result.explanation:
            log.info("%s  %s  explained: %s", place, result.bug, result.explanation.culprit)
        elif result.variants:
            log.info("%s  %s  varied: %s", place, result.bug, result.variants.sentence)
        elif result.verdict != "infra":
            log.info("%s  %s  %s", place, result.bug, result.brief)
        elif result.reason != self._doing:
            log.warning("%s  %s  infra: %s", place, result.bug, result.reason)
        if is_overtaken:
            raise _GiveWay

    def _store(self, result: Result) -> bool:
        """Store a result, and say whether its job should now give way."""
        with self._service.database.write() as session:
            if ingest.store_results(session, [result]).added:
                queue.count_down(session)
            return self._gives_way and checks.has_arrived(session, self._began)

    def progress(self, text: str) -> None:
        self._doing = text
        self._heartbeat()
        log.info("%s", text)

    def _start_helpers(self) -> None:
        with self._service.database.write() as session:
            problems.clear(session, problems.FLEET)  # This database may have had a fleet before.
        self._service.repeat("heartbeat", self._heartbeat)

    def _heartbeat(self) -> float:
        with self._service.database.write() as session:
            activity.report(session, WORKER_NAME, (c.device for c in self._scope.channels), self._doing)
        return activity.HEARTBEAT_SECONDS
