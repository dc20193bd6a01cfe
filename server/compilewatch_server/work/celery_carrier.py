"""The carrier of a fleet: jobs go through Celery, and workers post their results to a server."""

import logging
from collections.abc import Callable
from datetime import timedelta

from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import Session

from compilewatch_common.jobs import Job
from compilewatch_common.settings import Settings
from compilewatch_server.db.models import WorkerRow, now
from compilewatch_server.work import leases
from compilewatch_server.work.broker import Broker
from compilewatch_server.work.carrier import Carrier
from compilewatch_server.work.leadership import Leadership
from compilewatch_server.work.ledger import Ledger
from compilewatch_server.work.local_carrier import LOCAL_WORKER
from compilewatch_server.work.sharing import Share, WorkerInfo
from compilewatch_server.work.state import worker_infos

log = logging.getLogger(__name__)

_LOOKS_PER_LEASE = 10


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
