"""The carrier of a fleet: jobs go through Celery, and workers post their results to a server."""

import logging
from collections.abc import Callable
from datetime import timedelta

from sqlalchemy.orm import Session

from compilewatch_common.jobs import Job
from compilewatch_common.settings import Settings
from compilewatch_server.db.models import WorkerRow, now
from compilewatch_server.work.broker import Broker
from compilewatch_server.work.carrier import Carrier
from compilewatch_server.work.leadership import Leadership
from compilewatch_server.work.ledger import Ledger
from compilewatch_server.work.local_carrier import LOCAL_WORKER
from compilewatch_server.work.reaper import Reaper
from compilewatch_server.work.sharing import Share, WorkerInfo
from compilewatch_server.work.state import worker_infos

log = logging.getLogger(__name__)


class CeleryCarrier(Carrier):
    is_remote = True

    def __init__(self, ledger: Ledger, settings: Settings, leadership: Leadership, broker: Broker) -> None:
        self._settings, self._leadership, self._broker = settings, leadership, broker
        self._reaper = Reaper(ledger, settings, leadership, broker)

    @property
    def may_plan(self) -> bool:
        return self._leadership.is_held

    def workers(self, session: Session) -> list[WorkerInfo]:
        alive = WorkerRow.seen_at > now() - timedelta(seconds=self._settings.fleet.lease)
        return worker_infos(session, alive & (WorkerRow.name != LOCAL_WORKER))

    def send(self, job: Job, share: Share, after_result: Callable[[], None]) -> bool:
        if is_sent := self._broker.send(job, share.batch.urgency, share.worker):
            log.info("%s  %d runs handed out", job.target, len(job.tasks))
        return is_sent

    def tend_leases(self) -> float:
        return self._reaper.step()

    def note_outage(self) -> None:
        self._reaper.note_outage()
