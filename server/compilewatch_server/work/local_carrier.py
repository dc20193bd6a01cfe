"""The carrier of one machine: a fleet of one worker, which runs each job in the loop's own thread.

That worker claims its jobs and posts its results as a remote one does. So if a task kills the process, the
next start finds the job unfinished and counts the loss.
"""

import contextlib
import logging
import threading
from collections.abc import Callable, Iterable
from typing import Any

from sqlalchemy import select
from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import Session

from compilewatch_common.fleet import Heartbeat
from compilewatch_common.jobs import Job, Progress, RunJob
from compilewatch_common.outcomes import own_error
from compilewatch_common.settings import Settings
from compilewatch_common.tasks import Reply, Result, Task
from compilewatch_common.vocabulary import Device
from compilewatch_server.db.models import JobRow, WorkerRow
from compilewatch_server.store import activity, problems
from compilewatch_server.work import leases
from compilewatch_server.work.carrier import Carrier, worker_infos
from compilewatch_server.work.ledger import Ledger
from compilewatch_server.work.sharing import Share, WorkerInfo

log = logging.getLogger(__name__)

LOCAL_WORKER = "local"


class _HandBack(Exception):
    """Ends a job early, because it has been taken back or we are stopping."""


class LocalCarrier(Carrier):
    """It may be made only by a process that holds the planner's lock."""

    is_remote = False

    def __init__(
        self,
        ledger: Ledger,
        settings: Settings,
        run_job: RunJob,
        devices: Iterable[Device],
        stopping: threading.Event,
    ) -> None:
        self._ledger, self._settings, self._run_job, self._stopping = ledger, settings, run_job, stopping
        self._beat = Heartbeat(
            worker=LOCAL_WORKER, devices=sorted(set(devices)), machine=None, slots=settings.jobs
        )
        self._beating = threading.Lock()
        self._waiting: dict[str, Task] = {}
        self._after_result: Callable[[], None] = lambda: None
        with ledger.database.write() as session:
            problems.clear(session, problems.FLEET)  # This database may have had a fleet before.
            for job in session.scalars(select(JobRow)).all():
                ledger.close(session, job, is_excused=job.worker != LOCAL_WORKER)
        self._say()

    def workers(self, session: Session) -> list[WorkerInfo]:
        return worker_infos(session, WorkerRow.name == LOCAL_WORKER)

    def send(self, job: Job, share: Share, after_result: Callable[[], None]) -> bool:
        self._waiting, self._after_result = {task.id: task for task in job.tasks}, after_result
        try:
            self._say(job=job.id)
            with contextlib.suppress(_HandBack):
                self._run(job)
        finally:
            self._say(job=None, declined=job.id, is_preparing=False)
        return True

    def result(self, task: Task, result: Result) -> None:
        if self._stopping.is_set():
            raise _HandBack  # It was cut short, and is planned again at the next start.
        try:
            self._ledger.accept([Reply.to(task, result).model_dump(mode="json")])
        except OperationalError:
            raise
        except Exception as error:
            log.exception("The result of %s could not be stored", task.bug.id)
            self._ledger.accept([Reply.to(task, own_error(error)).model_dump(mode="json")])
        self._waiting.pop(task.id, None)
        self._after_result()
        with self._ledger.database.read() as session:
            if self._waiting and session.get(JobRow, self._beat.job) is None:
                raise _HandBack

    def progress(self, progress: Progress) -> None:
        if not progress.done:
            self._say(activity=progress.text, is_preparing=progress.stage == "preparing")
            log.info("%s", progress.text)

    def tend_leases(self) -> float:
        self._say()
        return activity.HEARTBEAT_SECONDS

    def rest(self, activity: str) -> None:
        self._say(activity=activity)

    def dismiss(self) -> None:
        self.close()

    def close(self) -> None:
        """Leave the fleet, so that a job which is cut short is not counted as lost."""
        with contextlib.suppress(OperationalError):
            self._say(is_leaving=True)

    def _run(self, job: Job) -> None:
        try:
            self._run_job(job, self)
        except (_HandBack, OperationalError):
            raise  # A database that is away or full is no task's fault.
        except Exception as error:
            # As `infra` they wait their turn. Otherwise this job would come first in every plan.
            log.exception("The job on %s failed", job.target)
            for task in list(self._waiting.values()):
                self.result(task, own_error(error))

    def _say(self, **facts: Any) -> None:
        with self._beating:
            self._beat = self._beat.model_copy(update=facts)
            with self._ledger.database.write() as session:
                leases.hear(session, self._ledger, self._beat, self._settings.fleet.lease)
