"""The carrier of a fleet: jobs go through Celery, and workers post their results to a server."""

import contextlib
import logging
import time
from collections.abc import Callable, Sequence
from datetime import timedelta

from kombu import Queue
from kombu.exceptions import OperationalError as BrokerError
from pydantic import SecretStr
from redis import RedisError
from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import Session

from compilewatch_common.broker import TASK, celery_app, device_queue, own_queue, redis_of, sign_of_life
from compilewatch_common.jobs import Job
from compilewatch_common.settings import Settings
from compilewatch_server.analysis.bug_analysis import Urgency
from compilewatch_server.db.models import WorkerRow, now
from compilewatch_server.work import leases
from compilewatch_server.work.carrier import Carrier, worker_infos
from compilewatch_server.work.leadership import Leadership
from compilewatch_server.work.ledger import Ledger
from compilewatch_server.work.local_carrier import LOCAL_WORKER
from compilewatch_server.work.sharing import Share, WorkerInfo

log = logging.getLogger(__name__)

_PRIORITY_STEP = 3
"""On Redis, Celery's priorities are 0, 3, 6 and 9, and 0 goes first."""
_STEPS = {Urgency.CONFIRMATION: 0, Urgency.NEWEST: 1, Urgency.BISECTION: 2, Urgency.CHECK: 2}
_LOOKS_PER_LEASE = 10
_DISMISSAL_SECONDS = 3
"""A worker that is waiting to hear of a sweep's end calls every second."""


class Broker:
    """The server's side of the broker."""

    def __init__(self, broker: SecretStr) -> None:
        self._app = celery_app(broker)
        self._app.conf.broker_transport_options |= {"max_retries": 0}
        self._problem: str | None = None

    def send(self, job: Job, urgency: Urgency, worker: str | None) -> bool:
        """Publish a job, and return whether the broker took it."""
        try:
            with self._app.connection_for_write() as connection:
                self._app.send_task(
                    TASK,
                    [job.model_dump_json()],  # As text, or Celery would revive a table with a `__type__`.
                    task_id=job.id,
                    argsrepr=job.id,
                    queue=own_queue(worker) if worker else device_queue(job.target.build.device),
                    priority=_PRIORITY_STEP * _STEPS.get(urgency, 3),
                    connection=connection,
                )
        except (BrokerError, RedisError) as error:
            if self._problem != str(error):
                log.warning("The broker takes no jobs: %s", error)
            self._problem = str(error)
            return False
        self._problem = None
        return True

    def still_running(self, job_ids: Sequence[str]) -> set[str]:
        """Pick the jobs whose workers still show the broker a sign of life. None do if the broker is away."""
        if job_ids:
            with contextlib.suppress(BrokerError, RedisError), redis_of(self._app) as redis:
                return {key for key in job_ids if redis.exists(sign_of_life(key))}
        return set()

    def clear(self, worker: str) -> None:
        """Empty the queue of a worker that may never come back."""
        with (
            contextlib.suppress(BrokerError, RedisError),
            self._app.connection_for_write() as connection,
        ):
            Queue(own_queue(worker), channel=connection.default_channel).purge()


class CeleryCarrier(Carrier):
    is_remote = True

    def __init__(self, ledger: Ledger, settings: Settings, leadership: Leadership, broker: Broker) -> None:
        self._ledger, self._leadership, self._broker = ledger, leadership, broker
        self._lease = timedelta(seconds=settings.fleet.lease)
        self._listening_since = self._looked_at = now()

    @property
    def may_plan(self) -> bool:
        return self._leadership.is_held

    def workers(self, session: Session) -> list[WorkerInfo]:
        alive = WorkerRow.seen_at > now() - self._lease
        return worker_infos(session, alive & (WorkerRow.name != LOCAL_WORKER))

    def send(self, job: Job, share: Share, after_result: Callable[[], None]) -> bool:
        if is_sent := self._broker.send(job, share.batch.urgency, share.worker):
            log.info("%s  %d runs handed out", job.target, len(job.tasks))
        return is_sent

    def tend_leases(self) -> float:
        """End silent workers' jobs. Silence counts only while we could hear, so our outage costs no job."""
        try:
            is_listening = self.may_plan and self._expire()
        except OperationalError:
            is_listening = False  # The planner says so.
        if not is_listening:
            self.note_outage()
        self._looked_at = now()
        return self._lease.total_seconds() / _LOOKS_PER_LEASE

    def dismiss(self) -> None:
        """Wait a moment for each worker's next heartbeat, which follows its last results."""
        shut_at, limit = now(), time.monotonic() + _DISMISSAL_SECONDS
        unaware = WorkerRow.seen_at.between(shut_at - self._lease, shut_at)
        while time.monotonic() < limit:
            with self._ledger.database.read() as session:
                if not worker_infos(session, unaware):
                    return
            time.sleep(0.1)

    def note_outage(self) -> None:
        self._listening_since = now()

    def _expire(self) -> bool:
        """Expire leases, and return False if this process, or the database, has been held up."""
        silent_since = now() - self._lease
        with self._ledger.database.read() as session:
            silent = [job.id for job in leases.silent_jobs(session, silent_since) if job.is_running]
        began = now()
        still_running = self._broker.still_running(silent)
        self._looked_at += now() - began  # A broker that hangs has not made this server deaf.
        with self._ledger.database.write() as session:
            moment = now()
            if moment - self._looked_at > self._lease / 2:
                return False
            if moment - self._listening_since < self._lease:
                return True
            abandoned = leases.expire(session, self._ledger, silent_since, still_running)
        for worker in abandoned:
            self._broker.clear(worker)
        return True
